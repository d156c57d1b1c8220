import path from 'node:path';
import { loadPackageDefinition, Metadata, Server, ServerCredentials } from '@grpc/grpc-js';
import { loadSync } from '@grpc/proto-loader';
import { HealthImplementation } from 'grpc-health-check';
import { onTestFinished } from 'vitest';
import { UsherClient } from '#client';
import { usherService } from '../../dist/remote/codec/wire.js';
import { ROOT, until } from './processes.js';

const definition = loadSync('allocation/allocation.proto', {
  includeDirs: [path.join(ROOT, 'proto')],
  keepCase: true,
  longs: String,
});

const GIVEN_BACK = Buffer.from([0x08, 1]);

/**
 * A stock gRPC server whose answers a test scripts. Like Agones, it has no usher.v1, unless `claimsUsher`.
 * `answer(call, reply)` is its Allocate handler; `calls` holds what it was sent. With `missesChecks`, it answers
 * health watches but no single check.
 */
export async function fakeAllocator(answer, { pki, claimsUsher = false, missesChecks = false } = {}) {
  const server = new Server();
  const calls = [];
  server.addService(loadPackageDefinition(definition).allocation.AllocationService.service, {
    Allocate(call, reply) {
      calls.push({ request: call.request, headers: call.metadata.getMap() });
      answer(call, reply);
    },
  });
  if (claimsUsher) {
    const { path } = usherService().GiveBack;
    const GiveBack = { path, requestDeserialize: (bytes) => bytes, responseSerialize: () => GIVEN_BACK };
    server.addService({ GiveBack }, { GiveBack: (_call, reply) => reply(null, {}) });
  }
  const health = new HealthImplementation();
  const setHealth = (status) => {
    for (const service of claimsUsher ? ['', 'usher.v1.Usher'] : ['']) health.setStatus(service, status);
  };
  setHealth('SERVING');
  health.addToServer({
    addService: (service, handlers) => server.addService(service, { ...handlers, ...(missesChecks && { check() {} }) }),
  });
  const pair = pki && { cert_chain: Buffer.from(pki.server.cert), private_key: Buffer.from(pki.server.key) };
  const security = pki
    ? ServerCredentials.createSsl(Buffer.from(pki.ca.cert), [pair], true)
    : ServerCredentials.createInsecure();
  const port = await new Promise((resolve) =>
    server.bindAsync('127.0.0.1:0', security, (_error, bound) => resolve(bound)),
  );
  onTestFinished(() => server.forceShutdown());
  return { address: `127.0.0.1:${port}`, port, calls, setHealth };
}

/** A plaintext client that has connected, and is closed after the test. */
export async function clientOf(servers, options) {
  const client = new UsherClient({ address: servers.map(({ address }) => address), tls: false, ...options });
  onTestFinished(() => client.close());
  await until('a connection', () => client.status.state === 'up');
  return client;
}

export const refusing =
  (code, details = 'scripted') =>
  (_call, reply) =>
    reply({ code, details });
export function notRunning(_call, reply) {
  const metadata = new Metadata();
  metadata.set('usher-not-run', 'true');
  reply({ code: 14, details: 'GameServers are still being loaded', metadata });
}
export function overloaded(_call, reply) {
  const metadata = new Metadata();
  metadata.set('usher-not-run', 'true');
  metadata.set('grpc-retry-pushback-ms', '1000');
  reply({ code: 14, details: 'overloaded', metadata });
}
export const granting = (gameServerName) => (_call, reply) => reply(null, { gameServerName, address: '203.0.113.7' });
