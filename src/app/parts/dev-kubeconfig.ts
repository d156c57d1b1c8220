import { writeFileSync } from 'node:fs';
import path from 'node:path';

const NAME = 'usher-dev';

export interface KubeconfigFacts {
  readonly url: string;
  readonly namespace: string;
  /** Holds the client's certificate. Absent for plaintext. */
  readonly clientDir: string | undefined;
}

/** Writes a kubeconfig that leads Kubernetes clients to `usher dev`. It holds only paths, and no key. */
export function writeKubeconfig(file: string, { url, namespace, clientDir }: KubeconfigFacts): void {
  const inClientDir = (name: string) => clientDir && path.join(clientDir, name);
  // @kubernetes/client-node refuses a plain http URL without this mark.
  const trust = clientDir ? { 'certificate-authority': inClientDir('ca.crt') } : { 'insecure-skip-tls-verify': true };
  const config = {
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': NAME,
    clusters: [{ name: NAME, cluster: { server: url, ...trust } }],
    users: [
      { name: NAME, user: { 'client-certificate': inClientDir('tls.crt'), 'client-key': inClientDir('tls.key') } },
    ],
    contexts: [{ name: NAME, context: { cluster: NAME, user: NAME, namespace } }],
  };
  writeFileSync(file, `${JSON.stringify(config, null, 2)}\n`, { mode: 0o600 });
}
