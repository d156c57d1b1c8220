import { constants, type X509Certificate } from 'node:crypto';
import type { SecureContextOptions } from 'node:tls';
import { clientCasIn, type ClientCas } from './client-cas.js';
import { Reloading, type ReloadReport } from './reloading.js';
import { serverCertificateIn, type ServerCertificate } from './server-certificate.js';
import { verifyClient } from './verify-client.js';

export interface CertificateExpiry {
  readonly role: 'server' | 'client-ca';
  readonly file: string;
  readonly seconds: number;
}

/** The server's certificate and the clients that it trusts, both following their files. */
export class Gate {
  /** Called after either has changed. */
  readonly listeners = new Set<() => void>();
  private readonly server: Reloading<ServerCertificate>;
  private readonly clientCas: Reloading<ClientCas> | undefined;

  /** Without `clientCaDir`, every client is admitted. */
  constructor(tlsDir: string, clientCaDir: string | undefined, report: ReloadReport) {
    this.server = new Reloading(serverCertificateIn(tlsDir), report);
    this.clientCas = clientCaDir === undefined ? undefined : new Reloading(clientCasIn(clientCaDir), report);
    for (const source of [this.server, this.clientCas]) {
      if (!source) continue;
      source.onChange = () => {
        for (const listener of this.listeners) listener();
      };
    }
  }

  get wantsClientCertificate(): boolean {
    return this.clientCas !== undefined;
  }

  get context(): SecureContextOptions {
    const { cert, key } = this.server.current;
    // No resumption, because a resumed session does not show the client's chain. An omitted `ca` means public roots.
    return { cert, key, ca: [], minVersion: 'TLSv1.2', secureOptions: constants.SSL_OP_NO_TICKET };
  }

  refusalOf(chain: readonly X509Certificate[]): string | undefined {
    return this.clientCas && verifyClient(chain, [...this.clientCas.current.values()].flat());
  }

  /** For each file, its first certificate to expire. */
  expiries(): CertificateExpiry[] {
    const earliest = (all: readonly X509Certificate[]) =>
      Math.min(...all.map(({ validTo }) => Date.parse(validTo))) / 1000;
    const cas = [...(this.clientCas?.current ?? [])].filter(([, all]) => all.length > 0);
    return [
      { role: 'server', file: 'tls.crt', seconds: earliest([this.server.current.leaf]) },
      ...cas.map(([file, all]) => ({ role: 'client-ca' as const, file, seconds: earliest(all) })),
    ];
  }

  close(): void {
    this.server.close();
    this.clientCas?.close();
  }
}
