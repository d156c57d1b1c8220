import { createPrivateKey, type X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import path from 'node:path';
import { createSecureContext } from 'node:tls';
import { decodeText } from '../../base/parsing/text.js';
import { naming, parseCertificates } from './pem.js';
import type { Reloadable } from './reloading.js';

export interface ServerCertificate {
  readonly cert: string;
  readonly key: string;
  readonly leaf: X509Certificate;
}

/** A folder with tls.crt and tls.key. */
export interface CertificateDir {
  readonly dir: string;
  /** The setting that names it. */
  readonly setting: string;
  /** "control-plane" is for the ports that Kubernetes and Agones call. */
  readonly role: 'server' | 'control-plane';
}

export const serverCertificateIn = ({ dir, setting }: CertificateDir): Reloadable<ServerCertificate> => ({
  what: setting,
  read: () => new Map(['tls.crt', 'tls.key'].map((name) => [name, readFileSync(path.join(dir, name))])),
  parse(files, previous) {
    const textOf = (name: string) => decodeText(files.get(name) ?? Buffer.of(), 'it');
    const chain = naming('tls.crt', () => parseCertificates(textOf('tls.crt')));
    const privateKey = naming('tls.key', () => createPrivateKey(textOf('tls.key')));
    const [leaf] = chain;
    if (!leaf) throw new Error('tls.crt is empty');
    if (!leaf.checkPrivateKey(privateKey)) throw new Error('tls.key does not belong to tls.crt');
    if (previous && Date.parse(leaf.validTo) < Math.min(Date.now(), Date.parse(previous.leaf.validTo))) {
      throw new Error(`tls.crt expired on ${leaf.validTo}`);
    }
    const pair = { cert: chain.join(''), key: String(privateKey.export({ type: 'pkcs8', format: 'pem' })) };
    // Only to see that OpenSSL takes the pair. Without a `ca`, Node would first load every public root.
    createSecureContext({ ...pair, ca: pair.cert });
    return { ...pair, leaf };
  },
});
