import { X509Certificate } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { createSecureContext, type SecureContext } from 'node:tls';
import { invalid, messageOf } from '../../protocol/errors.js';
import type { Pem, TlsOptions } from '../../protocol/types.js';

/** The client's TLS material. It follows its files, and keeps the last set that worked. */
export class TlsSource {
  context: SecureContext;
  private identity: string;
  private certificate: X509Certificate | undefined;

  constructor(private readonly options: TlsOptions) {
    try {
      const pems = this.read();
      this.context = contextOf(pems);
      this.identity = JSON.stringify(pems);
      this.certificate = certificateIn(pems);
    } catch (error) {
      throw invalid('tls', messageOf(error));
    }
  }

  /** Why a server would refuse the client certificate, if its dates tell. The server itself just hangs up. */
  get problem(): string | undefined {
    if (!this.certificate) return undefined;
    const [from, to] = [new Date(this.certificate.validFrom), new Date(this.certificate.validTo)];
    if (Date.now() > to.getTime()) return `the client certificate expired at ${to.toISOString()}`;
    return Date.now() < from.getTime() ? `the client certificate is not valid until ${from.toISOString()}` : undefined;
  }

  /** Whether anything changed. */
  refresh(): boolean {
    try {
      const pems = this.read();
      const identity = JSON.stringify(pems);
      if (identity === this.identity) return false;
      this.context = contextOf(pems);
      this.identity = identity;
      this.certificate = certificateIn(pems);
      return true;
    } catch {
      // Files in mid-rotation; the next refresh reads them again.
      return false;
    }
  }

  private read() {
    const { dir, ca, cert, key } = this.options;
    const load = (pem: Pem | undefined, name: string): string | undefined => {
      if (typeof pem === 'string' || Buffer.isBuffer(pem)) return pem.toString();
      const file =
        pem?.file ?? (dir !== undefined && existsSync(path.join(dir, name)) ? path.join(dir, name) : undefined);
      if (file === undefined) return undefined;
      const text = readFileSync(file, 'utf8');
      if (!text.includes('-----BEGIN')) throw new Error(`${file} is not PEM text in UTF-8`);
      return text;
    };
    const pems = { ca: load(ca, 'ca.crt'), cert: load(cert, 'tls.crt'), key: load(key, 'tls.key') };
    if (dir !== undefined && Object.values(pems).every((pem) => pem === undefined)) {
      throw new Error(`${dir} has no ca.crt, tls.crt or tls.key`);
    }
    return pems;
  }
}

const certificateIn = ({ cert }: { cert: string | undefined }) => (cert ? new X509Certificate(cert) : undefined);

function contextOf(pems: Record<'ca' | 'cert' | 'key', string | undefined>): SecureContext {
  // Node would take an empty ca to mean the public roots.
  const notPem = Object.entries(pems).find(([, pem]) => pem?.includes('-----BEGIN') === false);
  if (notPem) throw new Error(`${notPem[0]} is not PEM text; for a path, pass { file }`);
  if ((pems.cert === undefined) !== (pems.key === undefined))
    throw new Error('a client certificate and its key go together');
  try {
    // As with Go clients, `ca` may hold an intermediate or the server's own certificate.
    return createSecureContext({ ...pems, allowPartialTrustChain: true });
  } catch (error) {
    const isMismatch = messageOf(error).includes('mismatch');
    throw isMismatch ? new Error('the key does not belong to the client certificate', { cause: error }) : error;
  }
}
