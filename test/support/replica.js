// Real `usher` processes.
import fs from 'node:fs';
import { UsherClient } from '#client';
import { ensureDevCertificates } from '../../dist/app/parts/dev-certificates.js';
import { LOOPBACK_NAMES } from '../../dist/app/settings/server-settings.js';
import { send, sumMetric } from './http.js';
import { mountSecret, tlsFiles } from './pki.js';
import { freePort, launch, run, tempDir, untilRunning, USE_SYSTEM_CAS, USHER } from './processes.js';
import { stockClient } from './stock-grpc.js';

export const usher = (args, options) => run(process.execPath, [USE_SYSTEM_CAS, USHER, ...args], options);

export const logLines = (child) =>
  child
    .output()
    .split('\n')
    .filter((line) => line.startsWith('{') && line.endsWith('}'))
    .map((line) => JSON.parse(line));

/** Starts a long-running command, and waits until /ready says so. */
export async function startUsher(
  args,
  env,
  { main = USHER, command = [process.execPath, USE_SYSTEM_CAS, main, ...args], readyPath = '/ready', ...options } = {},
) {
  const { BIND_ADDRESS: host = '127.0.0.1', METRICS_PORT = await freePort() } = env;
  const child = launch(command[0], command.slice(1), {
    env: { PATH: process.env.PATH, ...env, BIND_ADDRESS: host, METRICS_PORT },
    ...options,
  });
  const probe = (path) => send(`http://${host}:${METRICS_PORT}${path}`);
  await untilRunning(child, `usher ${args[0]}`, async () => (await probe(readyPath)).status === 200);
  return {
    child,
    host,
    probe,
    stop: child.stop,
    logs: () => logLines(child),
    metric: async (name, ...labels) => sumMetric((await probe('/metrics')).text, name, ...labels),
  };
}

function withClients(running, port, tls) {
  const address = `${running.host}:${port}`;
  const clients = [];
  const connect = (options) =>
    clients[clients.push(new UsherClient({ address, tls, maxAttempts: 1, waitForReady: false, ...options })) - 1];
  let client, stock;
  running.child.exited.then(() => clients.forEach((each) => each.close()));
  return {
    ...running,
    port,
    address,
    tls,
    connect,
    get client() {
      return (client ??= connect());
    },
    /** Unlike `client`, these two send no idempotency key unless asked to. */
    grpc: (...args) => (stock ??= clients[clients.push(stockClient(address, tls)) - 1]).allocate(...args),
    rest: (body, headers, options) =>
      send(`https://${address}/gameserverallocation`, { ...tls, body, headers, ...options }),
  };
}

/** `usher serve` as its Pod would run, with the rights that the chart grants for `values`, unless there is a `token`. */
export async function startReplica(cluster, { env = {}, values, token, apiPort, pki = cluster.pki, ...options } = {}) {
  const port = env.GRPC_PORT ?? (await freePort());
  const dirs = { TLS_DIR: mountSecret(tlsFiles(pki.server)), CLIENT_CA_DIR: mountSecret({ 'ca.crt': pki.ca.cert }) };
  const pod = cluster.podEnvironment(token ?? (await cluster.chartAccount(values)), apiPort);
  // The warm-up would double the time of each start. test/app/warm-up has it.
  const settings = { GRPC_PORT: port, HTTP_PORT: port, WARM_UP: '0s', ...env };
  const running = await startUsher(['serve'], { ...pod, ...dirs, ...settings }, options);
  return withClients({ ...running, ...dirs }, port, pki.client);
}

/** Making keys is half of a start, so each `usher dev` of a run gets a copy of the same certificates. */
export async function devCertificates() {
  const state = (process.env.TEST_DEV_STATE ??= tempDir());
  await ensureDevCertificates(`${state}/usher/dev`, LOOPBACK_NAMES);
  return state;
}

async function stateWithCertificates() {
  const copy = tempDir();
  fs.cpSync(await devCertificates(), copy, { recursive: true });
  return copy;
}

/** `usher dev`, with certificates in a folder of its own. */
export async function startDev(args = [], env = {}, options = {}) {
  const { XDG_STATE_HOME = await stateWithCertificates(), GRPC_PORT = await freePort(), HTTP_PORT = GRPC_PORT } = env;
  const LOG_LEVEL = args.includes('--run') || args.includes('--attach') ? '' : 'info';
  const running = await startUsher(
    ['dev', ...args],
    { LOG_LEVEL, ...env, XDG_STATE_HOME, GRPC_PORT, HTTP_PORT },
    options,
  );
  await untilRunning(running.child, 'the banner', () => running.child.output().includes('Allocate a server'));
  const certsDir = `${XDG_STATE_HOME}/usher/dev`;
  const clientDir = `${certsDir}/clients/dev`;
  const pem = (name) => fs.readFileSync(`${clientDir}/${name}`, 'utf8');
  const tls = { ca: pem('ca.crt'), cert: pem('tls.crt'), key: pem('tls.key') };
  return withClients({ ...running, certsDir, clientDir, stateHome: XDG_STATE_HOME }, GRPC_PORT, tls);
}

/** Resolves to the allocation, or to the error. */
export const settle = (promise) => promise.catch((error) => error);
export const codeOf = (outcome) => outcome.code ?? 'OK';
