// A replica that watches many empty servers, and one that has to end them.
import { setTimeout as sleep } from 'node:timers/promises';
import { fleetsPath } from '../dist/store/kubernetes/fleet-json.js';
import { addFleetCrds, addFleetObject } from '../test/support/fleet-objects.js';
import { until } from '../test/support/processes.js';
import { startReplica } from '../test/support/replica.js';
import { cpuMs, memoryMiB, progress } from './figures.js';
import { resetFleet } from './fleets.js';

const WATCHED = 20_000;
const ENDED = 1000;
const IDLE_MS = 60_000;
const SCRAPE_EVERY_MS = 15_000;

export async function reclaimingWorkload(name, { cluster, scaled }) {
  if ((await cluster.api('GET', fleetsPath('default'))).status === 404) await addFleetCrds(cluster);
  const annotate = (namespace, annotations) =>
    cluster.must('PATCH', `${fleetsPath(namespace)}/arena`, { metadata: { annotations } });
  for (const [namespace, count] of Object.entries({ default: WATCHED, ending: ENDED })) {
    progress(`${name}: ${scaled(count)} empty servers`);
    // The first one shows that the build counts.
    const statusOf = (index) => ({
      state: 'Allocated',
      counters: { players: { count: Number(index === 0), capacity: 10 } },
    });
    await resetFleet(cluster, namespace, scaled(count) + 1, { statusOf });
    await addFleetObject(cluster, namespace, { name: 'arena' }, { template: { spec: { template: {} } } });
  }
  const replica = await startReplica(cluster, { env: { QUIET_TIME: '1s' } });
  async function idle() {
    await sleep(scaled(IDLE_MS / 4));
    const [before, begun] = [cpuMs(replica.child), performance.now()];
    while (performance.now() - begun < scaled(IDLE_MS)) {
      await replica.metric('usher_empty_servers');
      await sleep(scaled(SCRAPE_EVERY_MS));
    }
    const share = (cpuMs(replica.child) - before) / (performance.now() - begun);
    return {
      empty: await replica.metric('usher_empty_servers'),
      'idle CPU %': share * 100,
      MiB: memoryMiB(replica.child),
    };
  }

  const table = { 'no annotations': await idle() };
  await annotate('default', { 'usher.dev/players': 'players', 'usher.dev/empty-for': '1h' });
  table.watched = await idle();
  await annotate('ending', { 'usher.dev/players': 'players', 'usher.dev/empty-for': '1s' });
  const begun = performance.now();
  const isDone = async () => (await replica.metric('usher_reclaimed_servers_total')) === scaled(ENDED);
  await until('the last reclaim', isDone, 300, 500);
  table['all due at once'] = { empty: scaled(ENDED), 'seconds to end': (performance.now() - begun) / 1000 };
  await replica.stop();
  return table;
}
