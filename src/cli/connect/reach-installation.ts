import { VERSION } from '../../base/version.js';
import type { TlsOptions } from '../../remote/index.js';
import { ApiClient } from '../../store/kubernetes/client/api-client.js';
import { fromKubeconfig } from '../../store/kubernetes/client/kubeconfig-connection.js';
import { loadKubeconfig } from '../../store/kubernetes/client/kubeconfig.js';
import { forwardPort, type Tunnel } from '../../store/kubernetes/client/port-forward.js';
import { tlsOf, type ConnectionFlags } from '../flags/connection-flags.js';
import { findInstallation, type Installation } from './find-installation.js';

/** The client Secret supplies whatever the flags leave out. */
async function tlsFor(installation: Installation, given: TlsOptions, hasToken: boolean): Promise<TlsOptions> {
  const hasIdentity = given.cert !== undefined || hasToken;
  const secret = given.dir === undefined && !(given.ca && hasIdentity) ? await installation.clientFiles() : undefined;
  return {
    dir: given.dir,
    ca: given.ca ?? secret?.ca,
    ...(hasIdentity ? { cert: given.cert, key: given.key } : { cert: secret?.cert, key: secret?.key }),
    serverName: given.serverName ?? (await installation.serverName()),
  };
}

/** Finds the chart's allocator in a kubeconfig context, and forwards a port to one of its Pods. */
export async function reachInstallation(
  context: string,
  flags: ConnectionFlags,
  hasToken: boolean,
): Promise<{ tunnel: Tunnel; tls: TlsOptions | false }> {
  const config = await loadKubeconfig(process.env.KUBECONFIG, context);
  const [connection, userAgent] = [fromKubeconfig(config), `usher/${VERSION}`];
  const api = new ApiClient(connection, userAgent);
  try {
    const installation = await findInstallation(api, flags.installation, config.namespace);
    const tls = installation.usesTls && !flags.plaintext && (await tlsFor(installation, tlsOf(flags), hasToken));
    return { tunnel: await forwardPort(connection, userAgent, installation.pod), tls };
  } finally {
    api.close();
  }
}
