// The Go and TypeScript clients behind one face. Each order resolves to an answer, or to the error's fields.
import { spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
import { onTestFinished } from 'vitest';
import { UsherClient } from '#client';
import { goSetup } from '../../scripts/go.js';
import { findTool } from '../../scripts/tools.js';
import { succeed, tempDir } from '../support/processes.js';

export async function buildGo(...folders) {
  const bin = tempDir();
  await succeed(
    findTool('go'),
    ['build', '-o', `${bin}/`, ...folders.map((each) => `example.com/usher/${each}`)],
    goSetup(),
  );
  return bin;
}

export function goDriver(program) {
  const child = spawn(program, { stdio: ['pipe', 'pipe', 'inherit'], env: {} });
  onTestFinished(() => child.kill());
  const waiting = [];
  createInterface({ input: child.stdout }).on('line', (line) => {
    const [id, answer] = JSON.parse(line);
    waiting[id](answer ?? {});
  });
  return (order) =>
    new Promise((resolve) => child.stdin.write(`${JSON.stringify({ id: waiting.push(resolve) - 1, ...order })}\n`));
}

export function typeScriptDriver() {
  let client;
  const grants = new Map();
  const request = { namespace: 'default', gameServerSelectors: [{ matchLabels: { 'agones.dev/fleet': 'demo' } }] };
  onTestFinished(() => client?.close());
  const actions = {
    dial: ({ address, dir, token, serverName, dns }) =>
      void (client = new UsherClient({
        address,
        token,
        dnsServers: dns && [dns],
        tls: dir ? { dir, serverName } : false,
      })),
    async allocate({ key: idempotencyKey, ...options }) {
      const { gameServerName, isRepeat = false } = await client.allocate(request, { ...options, idempotencyKey });
      grants.set(gameServerName, { namespace: 'default', idempotencyKey, gameServerName });
      return { server: gameServerName, isRepeat };
    },
    confirm: async ({ of }) => void (await client.confirm(grants.get(of))),
    release: async ({ of }) => ({ outcome: (await client.release(grants.get(of))).outcome }),
    close: () => client.close(),
  };
  return async ({ do: action, ...order }) => {
    try {
      return (await actions[action](order)) ?? {};
    } catch ({ code, message, outcomeUnknown, retryAfterMs = 0 }) {
      return { code, message, outcomeUnknown, retryAfterMs };
    }
  };
}
