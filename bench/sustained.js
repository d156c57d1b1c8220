// Minutes of steady calls, while matches end and their servers are replaced, as the Agones controller would.
import { setTimeout as sleep } from 'node:timers/promises';
import { serversPath } from '../dist/store/kubernetes/game-server-json.js';
import { callsIn } from './allocation.js';
import { startReplicas } from './allocators.js';
import { cpuMs, memoryMiB, progress, sum } from './figures.js';
import { fleetOf, resetFleet } from './fleets.js';
import { decodeGrant, driveAtRate } from './load.js';

const MINUTES = 5;
const PER_SECOND = 40;
const MATCH_MS = 20_000;
const SERVERS = 2000;

async function measure(cluster, command, scaled) {
  const servers = new Map(fleetOf('default', SERVERS).map((each) => [each.name, each]));
  await resetFleet(cluster, 'default', SERVERS);
  const { replicas, children, stop } = await startReplicas(cluster, 3, command);
  const allocate = callsIn('default', { isKeyed: true, isFirst: true }, replicas);
  const granted = new Set();
  const endings = [];
  let calls = 0;

  async function replace(name) {
    await sleep(scaled(MATCH_MS));
    await cluster.patchServer('default', name, { status: { state: 'Shutdown' } });
    await cluster.must('DELETE', serversPath('default', name));
    const next = { ...servers.get(name), name: `arena-new-${servers.size}` };
    servers.set(next.name, next);
    await cluster.addServer(next);
  }

  async function play() {
    const reply = await allocate(calls++);
    const name = reply && decodeGrant(reply).gameServerName;
    if (name && !granted.has(name)) endings.push(replace(name));
    if (name) granted.add(name);
    return name;
  }

  const minutes = [];
  for (let minute = 1; minute <= MINUTES; minute++) {
    const before = { cpuMs: sum(children.map(cpuMs)), granted: granted.size };
    const { figures, succeeded } = await driveAtRate({ calls: scaled(60 * PER_SECOND), perSecond: PER_SECOND }, play);
    minutes.push({
      ...figures,
      wrong: succeeded.length - (granted.size - before.granted),
      'CPU ms/match': (sum(children.map(cpuMs)) - before.cpuMs) / succeeded.length,
      MiB: Math.max(...children.map((child) => memoryMiB(child, 'VmRSS'))),
    });
  }
  await stop();
  await Promise.all(endings);
  const leaked = (await cluster.allocatedNames('default')).length;
  await cluster.must('DELETE', serversPath('default'));
  return minutes.map((figures, index) => ({ ...figures, ...(index === MINUTES - 1 && { leaked }) }));
}

/** One round, whatever `--rounds` says. */
export async function sustainedWorkload(name, { cluster, allocators, scaled }) {
  const table = {};
  for (const [label, command] of allocators) {
    progress(`${name}: ${label}`);
    for (const [index, figures] of (await measure(cluster, command, scaled)).entries())
      table[`${label}, until ${scaled(60) * (index + 1)} s`] = figures;
  }
  return table;
}
