import { setTimeout as sleep } from 'node:timers/promises';
import { AGONES_ROLE } from '../test/support/control-plane.js';
import { tlsFiles } from '../test/support/pki.js';
import { freePort, launch, times, untilRunning, USHER, writeFiles } from '../test/support/processes.js';
import { connect } from './load.js';

const SERVICE_ACCOUNT = 'run/secrets/kubernetes.io/serviceaccount';
const inFolder = (folder, files) =>
  Object.fromEntries(Object.entries(files).map(([name, text]) => [`${folder}/${name}`, text]));
/** A companion has no health check here, so it is given time to load a large fleet. */
const COMPANION_START_MS = 8000;
let started = 0;

/** Other allocators expect a Pod's paths, so they get a mount namespace in which those exist. */
function launchAsPod(command, root, env) {
  const certs = env.CONTROL_PLANE_TLS_DIR ? 'mount --bind "$CONTROL_PLANE_TLS_DIR" /certs && ' : '';
  const script = `mount --bind "$0/home" /home && mount --bind "$0/run" /run && ${certs}exec env ${command}`;
  return launch('unshare', ['--map-root-user', '--mount', 'sh', '-c', script, root], { env });
}

/** With default settings, mTLS and the Agones allocator's rights. Without a command, it is Usher. */
export async function launchAllocator(cluster, command, apiPort = cluster.port, moreEnv = {}) {
  const { server, ca } = cluster.pki;
  const root = writeFiles({
    ...inFolder('home/allocator/tls', tlsFiles(server)),
    'home/allocator/client-ca/ca.crt': ca.cert,
    ...inFolder(SERVICE_ACCOUNT, {
      token: await (cluster.sharedToken ??= cluster.account(AGONES_ROLE)),
      'ca.crt': ca.cert,
      namespace: 'default',
    }),
  });
  const port = await freePort();
  const env = {
    PATH: process.env.PATH,
    KUBERNETES_SERVICE_HOST: '127.0.0.1',
    KUBERNETES_SERVICE_PORT: apiPort,
    BIND_ADDRESS: '127.0.0.1',
    GRPC_PORT: port,
    HTTP_PORT: port,
    METRICS_PORT: await freePort(),
    POD_NAME: `allocator-${++started}`,
    POD_NAMESPACE: 'default',
    ...moreEnv,
  };
  const paths = {
    TLS_DIR: `${root}/home/allocator/tls`,
    CLIENT_CA_DIR: `${root}/home/allocator/client-ca`,
    SERVICE_ACCOUNT_DIR: `${root}/${SERVICE_ACCOUNT}`,
  };
  const child = command
    ? launchAsPod(command, root, env)
    : launch(process.execPath, [USHER, 'serve'], { env: { ...env, ...paths } });
  return { child, address: `127.0.0.1:${port}` };
}

export async function startAllocator(cluster, command, apiPort) {
  const { child, address } = await launchAllocator(cluster, command, apiPort);
  const connection = connect(address, cluster.pki.client);
  await untilRunning(child, command ?? 'usher serve', connection.isServing, 300);
  return { ...connection, child, address, stop: () => (connection.close(), child.stop()) };
}

/** The command `A ++ B` runs one B, which serves no callers, beside the replicas of A. */
export async function launchCompanions(cluster, commands, apiPort) {
  const [command, ...others] = commands?.split(' ++ ') ?? [];
  const companions = await Promise.all(others.map((other) => launchAllocator(cluster, other, apiPort)));
  if (companions.length > 0) await sleep(COMPANION_START_MS);
  return { command, companions };
}

export async function startReplicas(cluster, count, commands, apiPort) {
  const { command, companions } = await launchCompanions(cluster, commands, apiPort);
  const replicas = await Promise.all(times(count, () => startAllocator(cluster, command, apiPort)));
  const stop = () => Promise.all([...replicas, ...companions.map(({ child }) => child)].map((each) => each.stop()));
  return { replicas, stop, children: [...replicas, ...companions].map(({ child }) => child) };
}
