import { spawn } from 'node:child_process';
import { once } from 'node:events';
import http from 'node:http';
import { describe, expect, it, onTestFinished } from 'vitest';
import { send } from '../support/http.js';
import { freePort, inTurn, tempDir, until, USHER } from '../support/processes.js';
import { startDev, usher } from '../support/replica.js';

/** A C1 control sequence introducer, a right-to-left override and a line separator. */
const STEERING = '\u009b2J\u202e\u2028';
const ESCAPED = '\\u009b2J\\u202e\\u2028';

describe("a caller's control characters", () => {
  it('reach neither the log nor a terminal, and JSON keeps their value', async () => {
    const dev = await startDev(['--servers', '4']);
    const cli = (...args) =>
      usher(['allocate', '--address', dev.address, ...args], { env: { XDG_STATE_HOME: dev.stateHome } });
    const { stdout: json } = await cli('--json', '--annotation', `note=${STEERING}`);
    const { stderr: refusal } = await cli('--available', `${STEERING}=1`);
    const { stdout: table } = await cli('--dry-run', '--available', `${STEERING}=1`);
    await dev.rest({ namespace: 'default', metadata: { labels: { [STEERING]: '' } } });
    await until('the log line', () => dev.child.output().includes('INVALID_ARGUMENT'));

    expect(JSON.parse(json).metadata.annotations.note).toBe(STEERING);
    for (const text of [json, refusal, table, dev.child.output()]) {
      expect([...STEERING.replace('2J', '')].filter((char) => text.includes(char))).toEqual([]);
      expect(text.replaceAll('\\\\', '\\')).toContain(ESCAPED);
    }
  });
});

describe('a log that nobody reads', () => {
  const FLOOD = 6000;

  async function unread() {
    const [port, METRICS_PORT] = [await freePort(), await freePort()];
    const env = { XDG_STATE_HOME: tempDir(), HTTP_PORT: port, METRICS_PORT, DISABLE_TLS: 'true', LOG_LEVEL: 'info' };
    const child = spawn(process.execPath, [USHER, 'dev', '--servers', '0'], {
      env,
      stdio: ['ignore', 'pipe', 'inherit'],
    });
    onTestFinished(() => child.kill('SIGKILL'));
    await until('usher dev', async () => (await send(`http://127.0.0.1:${METRICS_PORT}/ready`)).status === 200);
    const agent = new http.Agent({ keepAlive: true });
    const body = { namespace: 'default', gameServerSelectors: [{ matchLabels: { long: 'x'.repeat(63), more: 'y' } }] };
    // Each quote takes two bytes of a line, so fewer calls fill the buffer.
    const keyed = (index) => ({ 'idempotency-key': `${index}`.padEnd(250, '"') });
    const flood = (calls) =>
      inTurn(calls, 16, (index) =>
        send(`http://127.0.0.1:${port}/gameserverallocation`, { body, agent, headers: keyed(index) }),
      );
    return { child, flood };
  }

  it('loses lines past a limit, and says how many once it is read', async () => {
    const { child, flood } = await unread();
    expect(new Set((await flood(FLOOD)).map(({ status }) => status))).toEqual(new Set([429]));
    let text = '';
    child.stdout.on('data', (chunk) => (text += chunk));
    const [, dropped] = await until('the warning', () => /"dropped":(\d+)/.exec(text.slice(-500)));
    expect(text.match(/"message":"allocate"/g).length + Number(dropped)).toBe(FLOOD);
  });

  it('does not keep the process from exiting', async () => {
    const { child, flood } = await unread();
    await flood(FLOOD / 8);
    child.kill('SIGTERM');
    expect(await once(child, 'exit')).toEqual([0, null]);
  }, 30_000);
});
