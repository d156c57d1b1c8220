// A gRPC client as an Agones user would generate it: no key, no retries, and none of Usher's client code.
import path from 'node:path';
import { credentials, loadPackageDefinition, Metadata } from '@grpc/grpc-js';
import { loadSync } from '@grpc/proto-loader';
import { ROOT } from './processes.js';

const options = {
  includeDirs: [path.join(ROOT, 'proto')],
  keepCase: true,
  longs: String,
  enums: String,
  defaults: true,
};
const { AllocationService } = loadPackageDefinition(loadSync('allocation/allocation.proto', options)).allocation;

const wrap = (actions = {}) =>
  Object.fromEntries(
    Object.entries(actions).map(([key, fields]) => [
      key,
      Object.fromEntries(
        Object.entries(fields).map(([name, value]) => [name, Array.isArray(value) ? value : { value }]),
      ),
    ]),
  );

/** `allocate` takes proto3 JSON, and resolves to `{ code, response }` or `{ code, message }`. */
export function stockClient(address, { ca, key, cert }) {
  const security = credentials.createSsl(...[ca, key, cert].map((pem) => Buffer.from(pem)));
  const client = new AllocationService(`ipv4:${address}`, security, {
    'grpc.ssl_target_name_override': 'usher.test',
    'grpc.use_local_subchannel_pool': 1,
    'grpc.enable_retries': 0,
    'grpc.enable_http_proxy': 0,
  });
  const allocate = (json, headers = {}, timeoutMs = 30_000) =>
    new Promise((resolve) => {
      const metadata = new Metadata();
      for (const [name, value] of Object.entries(headers)) metadata.set(name, value);
      const message = { ...json, counters: wrap(json.counters), lists: wrap(json.lists) };
      client.Allocate(message, metadata, { deadline: Date.now() + timeoutMs }, (error, response) =>
        resolve(error ? { code: error.code, message: error.details } : { code: 0, response }),
      );
    });
  return { allocate, close: () => client.close() };
}
