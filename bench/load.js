// The callers. They use bare HTTP/2, because they share the machine's cores with what is being measured.
import http2 from 'node:http2';
import https from 'node:https';
import { setTimeout as sleep } from 'node:timers/promises';
import { encodeRequest } from '../dist/remote/codec/encode-request.js';
import { allocationService, healthService, usherService } from '../dist/remote/codec/wire.js';
import { send } from '../test/support/http.js';
import { atRate, inTurn } from '../test/support/processes.js';
import { median, quantile } from './figures.js';

export function framed(message = Buffer.alloc(0)) {
  const frame = Buffer.concat([Buffer.alloc(5), message]);
  frame.writeUInt32BE(message.length, 1);
  return frame;
}

export const grpcHeaders = (path) => ({
  ':method': 'POST',
  ':path': path,
  'content-type': 'application/grpc',
  te: 'trailers',
});

/** Resolves to the reply's bytes, or to undefined if the call failed. The caller cancels it at its deadline. */
export const unary = (session, path, body, headers, deadlineMs = 30_000) =>
  new Promise((resolve) => {
    const chunks = [];
    let isOk = false;
    const stream = session
      .request({ ...grpcHeaders(path), 'grpc-timeout': `${deadlineMs}m`, ...headers })
      .on('trailers', (trailers) => (isOk = trailers['grpc-status'] === '0'))
      .on('data', (chunk) => chunks.push(chunk))
      .on('error', () => {})
      .on('close', () => (clearTimeout(timer), resolve(isOk ? Buffer.concat(chunks).subarray(5) : undefined)))
      .end(body);
    const timer = setTimeout(() => (resolve(undefined), stream.close(http2.constants.NGHTTP2_CANCEL)), deadlineMs);
  });

export const allocationBody = (json) => framed(allocationService().Allocate.requestSerialize(encodeRequest(json)));
export const decodeGrant = (reply) => reply.json ?? allocationService().Allocate.responseDeserialize(reply);

export function connect(address, tls) {
  const agent = new https.Agent({ ...tls, keepAlive: true });
  let session;
  const open = () =>
    session?.closed === false && !session.destroyed
      ? session
      : (session = http2.connect(`https://${address}`, tls).on('error', () => {}));
  return {
    allocate: (...call) => unary(open(), allocationService().Allocate.path, ...call),
    allocateByRest: async (body, headers) => {
      const reply = await send(`https://${address}/gameserverallocation`, { agent, body, headers });
      return reply.status === 200 && reply;
    },
    call: async (name, message) => {
      const { path, requestSerialize, responseDeserialize } = usherService()[name];
      const reply = await unary(open(), path, framed(requestSerialize(message)));
      return reply && responseDeserialize(reply);
    },
    isServing: async () => {
      const reply = await unary(open(), healthService().Check.path, framed());
      return reply && healthService().Check.responseDeserialize(reply).status === 'SERVING';
    },
    close: () => (agent.destroy(), session?.destroy()),
  };
}

/** `call` resolves to something truthy if it succeeded. `makeAll` is given it, with a stopwatch around it. */
async function timed(call, makeAll) {
  const latencies = [];
  const results = await makeAll(async (index) => {
    const sent = performance.now();
    const result = await call(index);
    latencies.push(performance.now() - sent);
    return result;
  });
  const succeeded = results.filter(Boolean);
  const failed = results.length - succeeded.length;
  return { succeeded, figures: { 'p50 ms': median(latencies), 'p99 ms': quantile(latencies, 0.99), failed } };
}

/** Each caller waits for its answer. With `pauseMs`, callers rest about that long between calls. */
export async function drive({ calls, callers, pauseMs }, call) {
  const begun = performance.now();
  const { succeeded, figures } = await timed(call, (make) =>
    inTurn(calls, callers, async (index) => {
      if (pauseMs) await sleep(pauseMs * (0.5 + Math.random()));
      return make(index);
    }),
  );
  const rate = !pauseMs && { 'per second': (succeeded.length * 1000) / (performance.now() - begun) };
  return { succeeded, figures: { ...rate, ...figures } };
}

/** Calls are sent at even intervals, whether or not earlier ones have been answered. */
export const driveAtRate = ({ calls, perSecond }, call) => timed(call, (make) => atRate(calls, perSecond, make));
