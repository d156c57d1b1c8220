import { tlsFiles } from '../test/support/pki.js';
import { freePort, launch, untilRunning, USHER, writeFiles } from '../test/support/processes.js';
import { connect } from './load.js';

const SERVICE_ACCOUNT = 'run/secrets/kubernetes.io/serviceaccount';
const inFolder = (folder, files) =>
  Object.fromEntries(Object.entries(files).map(([name, text]) => [`${folder}/${name}`, text]));
let started = 0;

/** Other allocators expect a Pod's paths, so they get a mount namespace in which those exist. */
function launchAsPod(command, root, env) {
  const script = `mount --bind "$0/home" /home && mount --bind "$0/run" /run && exec env ${command}`;
  return launch('unshare', ['--map-root-user', '--mount', 'sh', '-c', script, root], { env });
}

/** One replica with default settings, mTLS and the Agones allocator's rights. Without a command, it is Usher. */
export async function startAllocator(cluster, command) {
  const { server, ca, client } = cluster.pki;
  const root = writeFiles({
    ...inFolder('home/allocator/tls', tlsFiles(server)),
    'home/allocator/client-ca/ca.crt': ca.cert,
    ...inFolder(SERVICE_ACCOUNT, {
      token: await (cluster.sharedToken ??= cluster.account()),
      'ca.crt': ca.cert,
      namespace: 'default',
    }),
  });
  const port = await freePort();
  const env = {
    PATH: process.env.PATH,
    KUBERNETES_SERVICE_HOST: '127.0.0.1',
    KUBERNETES_SERVICE_PORT: cluster.port,
    BIND_ADDRESS: '127.0.0.1',
    GRPC_PORT: port,
    HTTP_PORT: port,
    METRICS_PORT: await freePort(),
    POD_NAME: `allocator-${++started}`,
    POD_NAMESPACE: 'default',
  };
  const paths = {
    TLS_DIR: `${root}/home/allocator/tls`,
    CLIENT_CA_DIR: `${root}/home/allocator/client-ca`,
    SERVICE_ACCOUNT_DIR: `${root}/${SERVICE_ACCOUNT}`,
  };
  const child = command
    ? launchAsPod(command, root, env)
    : launch(process.execPath, [USHER, 'serve'], { env: { ...env, ...paths } });
  const address = `127.0.0.1:${port}`;
  const connection = connect(address, client);
  await untilRunning(child, command ?? 'usher serve', connection.isServing, 300);
  return { ...connection, child, address, stop: () => (connection.close(), child.stop()) };
}
