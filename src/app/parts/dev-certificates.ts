import { isIP } from 'node:net';
import { homedir } from 'node:os';
import path from 'node:path';
import type { Order } from '../../net/tls/issue.js';

const DAYS = 365;
const RENEW_WITHIN_MS = 7 * 86_400_000;

export const DEV_CLIENT = 'dev';

export function defaultDevCertsDir(): string {
  const stateHome = (process.env.XDG_STATE_HOME ?? '') || path.join(homedir(), '.local', 'state');
  return path.join(stateHome, 'usher', 'dev');
}

/**
 * Issues only what is missing or about to expire, so that matchmakers keep working across runs. With `peerName`, that
 * includes the certificate for a cluster set.
 */
export async function ensureDevCertificates(dir: string, names: readonly string[], peerName?: string) {
  const { CertificateFolder } = await import('../../net/tls/certificate-folder.js');
  const folder = new CertificateFolder(path.resolve(dir));
  const clientDir = folder.clientDir(DEV_CLIENT);
  const peerDir = folder.clientDir(encodeURIComponent(peerName ?? ''));
  const wanted = new Map<string, Omit<Order, 'issuer' | 'days'>>([
    [folder.serverDir, { role: 'server', commonName: 'usher', names }],
    [clientDir, { role: 'client', commonName: DEV_CLIENT }],
  ]);
  if (peerName) wanted.set(peerDir, { role: 'client', commonName: peerName });
  const isGood = (into: string, covering: readonly string[] = []) => {
    const certificate = folder.issuedIn(into);
    const covers = (name: string) => (isIP(name) ? certificate?.checkIP(name) : certificate?.checkHost(name));
    return certificate && Date.parse(certificate.validTo) > Date.now() + RENEW_WITHIN_MS && covering.every(covers);
  };
  const due = () => [...wanted].filter(([into, order]) => !isGood(into, order.names));

  if (due().length > 0) {
    await folder.exclusively(() => {
      for (const [into, order] of due()) folder.issueInto(into, { ...order, days: DAYS });
    });
  }
  return { TLS_DIR: folder.serverDir, CLIENT_CA_DIR: folder.clientCaDir, CLUSTER_SET_TLS_DIR: peerDir, clientDir };
}
