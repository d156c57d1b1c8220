import path from 'node:path';
import { onTestFinished } from 'vitest';
import { startDns } from './network.js';
import { launch, until } from './processes.js';

/** The variables that keep a game on the stock SDK, and its children, from asking any DNS server but the test's own. */
export async function ownDnsVariables() {
  const { address } = await startDns('localhost', ['127.0.0.1']);
  return {
    TEST_DNS_SERVER: address,
    NODE_OPTIONS: `--require ${JSON.stringify(path.join(import.meta.dirname, 'own-dns.cjs'))}`,
  };
}

/** Starts game-process.js. `call` resolves to the SDK's result, or to `{ code, message }`. */
export async function startSdkGame({ grpcPort } = {}) {
  const options = { env: { ...(await ownDnsVariables()), AGONES_SDK_GRPC_PORT: grpcPort }, ipc: true };
  const child = launch(process.execPath, [path.join(import.meta.dirname, 'game-process.js')], options);
  onTestFinished(() => child.stop());
  const [seen, streamErrors, replies] = [[], [], []];
  child.on('message', ({ id, result, server, streamError }) => {
    if (server) seen.push(server);
    else if (streamError) streamErrors.push(streamError);
    else replies[id](result);
  });
  const call = (method, ...args) =>
    new Promise((resolve) => child.send({ id: replies.push(resolve) - 1, method, args }));
  await call('connect');
  return { call, seen, streamErrors, stop: child.stop, sees: (what, check) => until(what, () => seen.find(check)) };
}
