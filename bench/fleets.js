import { quickHash } from '../dist/base/hash.js';
import { serversPath } from '../dist/store/kubernetes/game-server-json.js';
import { seats } from '../test/support/fleet.js';
import { times } from '../test/support/processes.js';

export const SERVERS_PER_NODE = 50;
export const SEATS = 100;
export const ARENA = { 'agones.dev/fleet': 'arena' };

/** Names are unrelated to nodes, as a Fleet's are. */
export const fleetOf = (namespace, count, kind) =>
  times(count, (index) => ({
    name: `arena-${quickHash(`${index}`).toString(36)}-${index}`,
    namespace,
    node: `${namespace}-${Math.floor(index / SERVERS_PER_NODE)}`,
    ...seats(SEATS),
    ...kind,
  }));

/** Stores a Ready fleet over any earlier one. `kind` is added to each server's description. */
export const resetFleet = (cluster, namespace, count, { kind, statusOf } = {}) =>
  cluster.storeFleet(fleetOf(namespace, count, kind), statusOf);

export const cachedServers = async (cluster, namespace) =>
  (await cluster.must('GET', `${serversPath(namespace)}?resourceVersion=0`)).items;
