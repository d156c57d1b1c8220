import fs from 'node:fs';
import net from 'node:net';
import path from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import { freshCheckout, outsideEnvironment } from '../support/checkout.js';
import { send } from '../support/http.js';
import { freePort, ROOT, run, tempDir, times, until, writeFiles } from '../support/processes.js';
import { codeOf, settle, startDev } from '../support/replica.js';
import { ownDnsVariables, startSdkGame } from '../support/sdk-game.js';

const request = { namespace: 'default' };
const WAIT = { waitMs: 30_000 };
const GAME = `node ${JSON.stringify(path.join(ROOT, 'test/support/rest-game.js'))}`;
const spec = {
  ports: [{ name: 'game', containerPort: 7777 }],
  health: { periodSeconds: 1, failureThreshold: 2, initialDelaySeconds: 1 },
  template: { spec: { terminationGracePeriodSeconds: 5 } },
};
const manifest = (document) => ['--fleet', path.join(writeFiles({ file: JSON.stringify(document) }), 'file')];
const fleetOf = (replicas) =>
  manifest({ kind: 'Fleet', metadata: { name: 'duel' }, spec: { replicas, template: { spec } } });

async function devWith(...args) {
  const dev = await startDev(['--refill', '1ms', ...args]);
  onTestFinished(() => dev.stop());
  const pids = () => Array.from(dev.child.output().matchAll(/\| pid (\d+)/g), ([, pid]) => Number(pid));
  return { ...dev, client: dev.client, pids, says: (text) => until(text, () => dev.child.output().includes(text)) };
}

/** Resolves to the pid of the game at that address. */
const tell = async ({ address, ports }, order = '') =>
  Number((await net.connect(ports[0].port, address).end(order).toArray()).join(''));

/** An orphan stays a zombie where PID 1 reaps nothing. Throws unless /proc can tell, so that silence is not taken for death. */
async function isAlive(pid) {
  expect([pid > 1, fs.existsSync(`/proc/${process.pid}/stat`)]).toEqual([true, true]);
  const stat = await fs.promises.readFile(`/proc/${pid}/stat`, 'utf8').catch((error) => {
    expect(['ENOENT', 'ESRCH']).toContain(error.code);
  });
  return stat !== undefined && !/\) Z /.test(stat);
}
const untilGone = (pids) =>
  until('the games to go', async () => !(await Promise.all(pids.map(isAlive))).includes(true));

describe('usher dev --run', () => {
  it('gives each server a game of its own, at the address that is allocated', async () => {
    const { client, child, says } = await devWith(...fleetOf(2), '--run', GAME);
    for (const server of await Promise.all(times(3, () => client.allocate(request, WAIT)))) {
      const { gameServerName: name, ports } = server;
      await says(`${name} * Ready -> Allocated`);
      for (const line of [
        `| pid ${await tell(server)}`,
        `| named port ${ports[0].port}`,
        `* Scheduled -> Ready at 127.0.0.1:${ports[0].port}`,
      ]) {
        expect(child.output()).toContain(`${name} ${line}\n`);
      }
    }
  });

  it('fills in {port} and {port.NAME}', async () => {
    const { client, says } = await devWith(...fleetOf(1), '--run', `echo at {port} {port.game} && ${GAME}`);
    const [{ port }] = (await client.allocate(request, WAIT)).ports;
    await expect(says(`| at ${port} ${port}\n`)).resolves.toBe(true);
  });

  it.each([
    ['shuts down', 'shutdown', {}, 'Allocated -> Shutdown'],
    ['crashes', 'crash', {}, 'Allocated -> Unhealthy: it ended with exit code 3 without calling Shutdown'],
    ['stops pinging', 'hang', {}, 'Allocated -> Unhealthy: it stopped its health pings'],
    ['lapses', '', { idempotencyKey: 'match', confirmWithinMs: 1000 }, 'Nothing confirmed its grant in time'],
  ])('ends and replaces a game that %s', async (_what, order, options, line) => {
    const { client, child, says } = await devWith(
      ...manifest({ kind: 'GameServer', metadata: { name: 'lone' }, spec }),
      '--run',
      GAME,
    );
    const server = await client.allocate(request, { ...WAIT, ...options });
    const pid = await tell(server);
    expect(await isAlive(pid)).toBe(true);
    await tell(server, order);
    await says(`lone * ${line}`);
    expect(child.output()).not.toContain('nothing listens');
    await untilGone([pid]);
    expect(await tell(await client.allocate(request, WAIT))).not.toBe(pid);
  });

  it('offers no server before its game is Ready', async () => {
    const { client, says } = await devWith('--run', 'echo building; sleep 60');
    await says('demo-00002 | building');
    expect((await settle(client.allocate(request))).message).toContain('2 Scheduled');
  });

  it('says so if a game listens on some other port than its own', async () => {
    const { says } = await devWith('--servers', '1', '--run', `PORT=${await freePort()} ${GAME}`);
    await says('demo-00001 * nothing listens on its port');
  });

  it('backs off from a game that keeps crashing, and says why', async () => {
    const { child, says } = await devWith('--servers', '1', '--run', 'no-such-game');
    await says(
      'demo * its game has failed 4 times in a row, so the next starts in 4 s. The last time, it ended with exit code 127 before it called the SDK',
    );
    expect(child.output().match(/\| .*no-such-game.*not found/g)).toHaveLength(4);
  });

  it('keeps within --max-games, and removes the surplus when a game is Ready again', async () => {
    const { client, says, pids } = await devWith(...fleetOf(1), '--run', GAME, '--max-games', '2');
    const [first] = [await client.allocate(request, WAIT), await client.allocate(request, WAIT)];
    await says('2 games are running');
    await tell(first, 'ready');
    await expect
      .poll(async () => (await client.capacity()).fleets[0].states, { timeout: 10_000 })
      .toEqual({ Ready: 1, Allocated: 1 });
    expect(pids()).toHaveLength(2);
  });

  it.each([
    ['whose output goes to a file', `${GAME} >/dev/null 2>&1`],
    ['in a process group of its own', `timeout 100 ${GAME}; true`],
  ])('gives a game %s time to save', async (_how, command) => {
    const file = path.join(tempDir(), 'save');
    const { client } = await devWith(...fleetOf(1), '--run', `export SAVE=${file}; ${command}`);
    const server = await client.allocate(request, WAIT);
    const pid = await tell(server);
    await tell(server, 'shutdown');
    await untilGone([pid]);
    expect(fs.readFileSync(file, 'utf8')).toBe('saved');
  });

  it('drops a line of megabytes, and goes on with the next', async () => {
    const command = `head -c 3000000 /dev/zero | tr '\\0' x; printf '\\none\\rtwo\\r\\n'; ${GAME}`;
    const { child, says } = await devWith(...fleetOf(1), '--run', command);
    await says('| pid');
    expect([child.output().includes('xxx'), /\| one\n\S+ \| two\n/.test(child.output())]).toEqual([false, true]);
  });

  it.each(['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGKILL'])('leaves no child or grandchild after %s', async (signal) => {
    // `timeout` starts a process group of its own.
    const { child, pids, stop } = await devWith(
      '--run',
      `sleep 300 & echo "pid $!"; timeout 100 ${GAME} stubborn; true`,
    );
    await until('two games', () => pids().length === 4 && child.output().match(/-> Ready/g)?.length === 2);
    expect(await Promise.all(pids().map(isAlive))).toEqual([true, true, true, true]);
    await stop(signal);
    await untilGone(pids());
  });
});

describe('usher dev --attach', () => {
  it("serves a game on the SDK's default ports, through one run after another", async () => {
    const { client, says } = await devWith(...fleetOf(5), '--attach');
    for (const ending of [(game) => game.stop(), (game) => game.call('shutdown')]) {
      expect(codeOf(await settle(client.allocate(request)))).toBe('NO_CAPACITY');
      const game = await startSdkGame();
      for (const call of ['watch', 'ready']) await game.call(call);
      expect(await client.allocate({ ...request, metadata: { labels: { map: 'x' } } })).toMatchObject({
        gameServerName: 'duel-attached',
        ports: [{ port: 7777 }],
      });
      await game.sees('its allocation', ({ status }) => status.state === 'Allocated');
      expect((await send('http://127.0.0.1:9358/gameserver')).json.object_meta.labels.map).toBe('x');
      await ending(game);
      await until('the server to go', async () => (await client.capacity()).fleets.length === 0);
    }
    await says('duel-attached * Allocated -> Unhealthy: its game has disconnected');
  });

  it('takes the port that the game listens on, and ends a reservation', async () => {
    const port = await freePort();
    const { client } = await devWith(
      '--attach',
      '5555',
      '--agones-sdk-grpc-port',
      `${port}`,
      '--agones-sdk-http-port',
      `${port}`,
    );
    await send(`http://127.0.0.1:${port}/reserve`, { body: { seconds: 1 } });
    expect((await client.allocate(request, WAIT)).ports).toEqual([{ name: 'default', port: 5555 }]);
  });
});

describe('the example', () => {
  it('takes its players through a match, with the game on the stock SDK', async () => {
    const env = { ...outsideEnvironment(), ...(await ownDnsVariables()), XDG_STATE_HOME: tempDir() };
    const cwd = await freshCheckout();
    const { code, stdout, stderr } = await run('npm', ['run', '--silent', 'example'], { cwd, env });
    expect(code, stderr).toBe(0);
    expect(stdout).toMatch(
      /map has loaded.*Welcome to harbour, cy.*seat has come back.*Welcome to harbour, eve.*match has ended/s,
    );
    expect(stderr).toMatch(/skirmish-00001 \| loading harbour.*did not arrive in time.*Allocated -> Shutdown/s);
  }, 400_000);
});
