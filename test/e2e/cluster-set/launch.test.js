// A running install is joined to a second cluster, rolled out and cut off, while grpc-go starts matches and repeats keys.
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, describe, expect, it } from 'vitest';
import { CHART } from '../../support/helm.js';
import { ROOT, run, succeed } from '../../support/processes.js';
import { eventually, flags } from '../support/cluster.js';
import { checkInstall } from '../support/installed.js';
import { clusterNamed, setLink } from './stage.js';

const SERVERS = 700;
const MOST_MATCHES = 1000;
const [eu, us] = ['eu', 'us'].map(clusterNamed);
/** Two clusters share two cores. */
const SMALL = ['--set', 'allocator.resources.requests.cpu=40m,allocator.resources.requests.memory=128Mi'];
const join = (...args) =>
  run(process.execPath, [`${ROOT}/dist/cli/main.js`, 'join', '--context', 'eu', '--context', 'us', ...args]);

/** Each beat starts a match, and repeats an earlier one's key. */
class Load {
  matchmakers = [];
  /** By key: the servers that it was answered with, the first first. */
  told = new Map();
  #tally = { calls: 0, failures: [], doubled: [], slowestMs: 0 };
  #underWay = new Set();
  #beats = 0;
  #timer;

  start(everyMs) {
    clearInterval(this.#timer);
    this.#timer = setInterval(() => {
      const keys = [...this.told.keys()];
      if (++this.#beats > MOST_MATCHES) return;
      this.#allocate(`match-${this.#beats}`, this.#beats);
      if (keys.length > 0) this.#allocate(keys[(this.#beats * 7919) % keys.length], this.#beats >> 1);
    }, everyMs);
  }

  /** Resolves to what has happened since the last stop. */
  async stop(phase) {
    clearInterval(this.#timer);
    await Promise.all(this.#underWay);
    const tally = this.#tally;
    this.#tally = { calls: 0, failures: [], doubled: [], slowestMs: 0 };
    const { calls, failures, doubled, slowestMs } = tally;
    console.log(
      `${phase}: ${calls} calls, ${failures.length} failed, ${doubled.length} doubled, slowest ${slowestMs} ms`,
    );
    return tally;
  }

  #allocate(key, turn) {
    const [tally, begun] = [this.#tally, Date.now()];
    const noteServer = (server) => {
      const servers = this.told.get(key) ?? new Set();
      if (this.told.set(key, servers.add(server)) && [...servers][0] !== server) tally.doubled.push(key);
    };
    const call = this.matchmakers[turn % this.matchmakers.length]('Allocate', key)
      .then(noteServer, ({ message }) => tally.failures.push(message))
      .then(() =>
        Object.assign(tally, { calls: tally.calls + 1, slowestMs: Math.max(tally.slowestMs, Date.now() - begun) }),
      );
    this.#underWay.add(call);
  }
}

describe('a cluster set in Pods, under a stock grpc-go client', () => {
  const load = new Load();
  const FLAWLESS = { failures: [], doubled: [] };
  afterAll(() => setLink(true));

  async function cut(seconds) {
    await sleep(2000);
    await setLink(false);
    await sleep(seconds * 1000);
    await setLink(true);
    await sleep(8000);
  }

  it('is joined while one cluster runs, and a second join changes nothing', async () => {
    const values = `image.repository=${flags.registry}/usher,image.tag=${flags.tag},crds.install=true`;
    const install = ['install', 'usher', CHART, '-n', 'usher', '--create-namespace', '--set', values, ...SMALL];
    await succeed('helm', ['--kube-context', 'eu', ...install, '--set', 'allocator.service.clusterIP=None']);
    await eu.rollout('status', '--timeout=5m');
    await eu.addServers(SERVERS);
    load.matchmakers.push(await eu.startMatchmaker('at-home', 'usher-allocator.usher.svc.cluster.local'));

    load.start(1000);
    const joined = await join(...SMALL);
    expect(await load.stop('join')).toMatchObject(FLAWLESS);
    expect(joined).toMatchObject({ code: 0, stdout: expect.stringMatching(/eu +us +ok\nus +eu +ok\n$/) });

    const generations = () =>
      Promise.all(
        [eu, us].map(async ({ get }) => (await get('-n', 'usher', 'deployment/usher-allocator')).metadata.generation),
      );
    const before = await generations();
    expect([(await join(...SMALL)).code, await generations()]).toEqual([0, before]);
    await us.addServers(SERVERS);
    load.matchmakers.push(await eu.startMatchmaker('anywhere', 'usher-allocator.usher.svc.clusterset.local'));
  });

  it('is rolled out', async () => {
    load.start(1000);
    await Promise.all([eu, us].map(({ rollout }) => rollout('restart').then(() => rollout('status', '--timeout=5m'))));
    await eventually('no gap', async () => (await join('--check')).code === 0);
    expect(await load.stop('rollout')).toMatchObject(FLAWLESS);
    expect((await us.allocated()).length).toBeGreaterThan(0);
    expect(await checkInstall('usher', ['eu', 'us'])).toEqual({
      passed: expect.arrayContaining(['pairs']),
      errors: [],
    });
  });

  it('is cut for 2 s, three times', async () => {
    load.start(250);
    for (let count = 0; count < 3; count++) await cut(2);
    expect(await load.stop('short cuts')).toMatchObject(FLAWLESS);
  });

  it('is cut for 60 s, which the check sees', async () => {
    load.start(500);
    const [, check] = await Promise.all([cut(60), sleep(20_000).then(() => join('--check'))]);
    const { failures, doubled } = await load.stop('long cut');
    expect([failures, doubled.length > 0, check.code]).toEqual([[], true, 1]);
  });

  it('then leads every key to its match, and has no server that nobody was told of', async () => {
    const told = [...load.told.values()].flatMap((servers) => [...servers]).sort();
    const allocated = async () => [...(await eu.allocated()), ...(await us.allocated())].sort();
    await eventually('the withdrawals', async () => (await allocated()).length === told.length, 60).catch(() => {});
    expect(await allocated()).toEqual(told);

    const strays = [];
    for (const [key, [match]] of load.told) {
      const answers = await Promise.all(
        load.matchmakers.flatMap((call) => [call('Allocate', key), call('GetGrant', key)]),
      );
      if (answers.some((server) => server !== match)) strays.push([key, match, ...answers]);
    }
    console.log(`${load.told.size} keys, ${told.length} servers`);
    expect(strays).toEqual([]);
  });
});
