// A game on the stock Agones SDK. It takes orders from the annotation e2e-order, and answers in annotations of its own.
// Orders that must be timed closely come over HTTP.
import http from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import AgonesSDK from '@google-cloud/agones-sdk';

const { INIT_SECONDS, BUSY_SECONDS = 0, READY_AFTER_SECONDS = 0 } = process.env;
const sdk = new AgonesSDK();
let pinger;

/** Like the Go, Python and Rust SDKs, this game never reopens a stream. */
function quit(error) {
  console.error(error);
  process.exit(3);
}

function rest(method, path, headers = {}) {
  const options = { method, path, port: 9358, host: '127.0.0.1', headers: { ...headers, 'content-length': 2 } };
  return new Promise((resolve, reject) => {
    http
      .request(options, (reply) => resolve(reply.resume().statusCode))
      .on('error', reject)
      .end('{}');
  });
}

const H2C = { connection: 'Upgrade, HTTP2-Settings', upgrade: 'h2c', 'http2-settings': 'AAMAAABk' };

const ORDERS = {
  crash: () => process.exit(1),
  hang: () => clearInterval(pinger),
  join: () => sdk.beta.incrementCounter('players', 1).then(() => sdk.setAnnotation('joined', 'true')),
  load: () => sdk.setLabel('loaded', 'true'),
  async arrive(player, afterSeconds = 0) {
    await sleep(afterSeconds * 1000);
    await sdk.beta.deleteListValue('expected', player);
  },
  ready: () => sdk.ready(),
  shutdown: () => sdk.shutdown(),
  async rest() {
    const unity = await rest('GET', '/gameserver');
    const java = [await rest('GET', '/gameserver', H2C), await rest('POST', '/health', H2C)];
    await sdk.setAnnotation('rest', JSON.stringify({ unity, java }));
  },
};

/** The reply comes once the sidecar has acknowledged the change, which may be before it is written. */
const AT_ONCE = {
  async in(player) {
    await sdk.beta.appendListValue('players', player);
    await sdk.beta.incrementCounter('players', 1);
  },
  async out(player) {
    await sdk.beta.deleteListValue('players', player);
    await sdk.beta.decrementCounter('players', 1);
  },
};

function takeOrder({ url }, reply) {
  const [, name, player] = url.split('/');
  AT_ONCE[name](player).then(() => reply.end(), quit);
}

/** Uses all the CPU that it can get, as a game does while it loads. */
async function load(seconds) {
  for (const end = Date.now() + seconds * 1000; Date.now() < end; await sleep(0)) {
    for (const sliceEnd = Date.now() + 50; Date.now() < sliceEnd;);
  }
}

async function play() {
  void load(BUSY_SECONDS);
  await sdk.connect();
  if (INIT_SECONDS) {
    await sdk.setAnnotation('init', 'called');
    await sleep(INIT_SECONDS * 1000);
    process.exit(0);
  }
  pinger = setInterval(() => sdk.health(quit), 2000);
  sdk.health(quit);
  http.createServer(takeOrder).listen(7654);
  const done = new Set();
  sdk.watchGameServer(({ objectMeta }) => {
    const order = new Map(objectMeta.annotationsMap).get('e2e-order');
    if (!order || done.has(order)) return;
    done.add(order);
    const [name, ...args] = order.split(' ');
    Promise.resolve(ORDERS[name](...args)).catch(quit);
  }, quit);
  await sleep(READY_AFTER_SECONDS * 1000);
  await sdk.ready();
}

process.on('SIGTERM', () => process.exit(0));
play().catch(quit);
