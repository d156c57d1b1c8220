// Takes two seats a second with the TypeScript client's default settings, and tells over HTTP how that went.
import http from 'node:http';
import { UsherClient } from '#client';

const EVERY_MS = 500;
const MOST_CALLS = 10_000;

const client = new UsherClient({ address: process.env.ADDRESS, tls: { dir: '/tls' } });
const tally = { ok: 0, errors: {}, slowestMs: 0 };
const calls = [];

async function call() {
  const begun = performance.now();
  try {
    await client.allocate(JSON.parse(process.env.REQUEST));
    tally.ok++;
  } catch ({ message }) {
    tally.errors[message] = (tally.errors[message] ?? 0) + 1;
  }
  tally.slowestMs = Math.max(tally.slowestMs, Math.round(performance.now() - begun));
}

const ticker = setInterval(() => calls.push(call()) < MOST_CALLS || clearInterval(ticker), EVERY_MS);

http
  .createServer(async ({ url }, response) => {
    if (url === '/finish') {
      clearInterval(ticker);
      await Promise.all(calls);
    }
    response.end(JSON.stringify(tally));
  })
  .listen(8000);
