import { randomUUID } from 'node:crypto';
import { quickHash } from '../dist/base/hash.js';
import { serversPath } from '../dist/store/kubernetes/game-server-json.js';
import { seats, serverObject } from '../test/support/fleet.js';
import { base64 } from '../test/support/policies.js';
import { times, until } from '../test/support/processes.js';

export const SERVERS_PER_NODE = 50;
export const SEATS = 100;
export const ARENA = { 'agones.dev/fleet': 'arena' };
const PUTS_PER_TRANSACTION = 50;

/** Names are unrelated to nodes, as a Fleet's are. */
export const fleetOf = (namespace, count) =>
  times(count, (index) => ({
    name: `arena-${quickHash(`${index}`).toString(36)}-${index}`,
    namespace,
    node: `${namespace}-${Math.floor(index / SERVERS_PER_NODE)}`,
    ...seats(SEATS),
  }));

/** Stores a Ready fleet over any earlier one. They go straight into etcd, in the form that the API server gives them. */
export async function resetFleet(cluster, namespace, count, statusOf = () => ({})) {
  await cluster.namespace(namespace);
  const fleet = fleetOf(namespace, count);
  const model = await cluster.must(
    'POST',
    `${serversPath(namespace)}?dryRun=All&fieldManager=controller`,
    serverObject({ ...fleet[0], name: 'model' }),
  );
  const folder = `/registry/agones.dev/gameservers/${namespace}`;
  const keyOf = ({ name }) => base64(`${folder}/${name}`);

  const uids = fleet.map(() => randomUUID());
  const stored = ({ name, node }, index) => ({
    ...model,
    metadata: { ...model.metadata, name, uid: uids[index] },
    status: { ...model.status, nodeName: node, ...statusOf(index) },
  });
  const puts = fleet.map((server, index) => ({
    requestPut: { key: keyOf(server), value: base64(JSON.stringify(stored(server, index))) },
  }));
  while (puts.length > 0) await cluster.etcdCall('txn', { success: puts.splice(0, PUTS_PER_TRANSACTION) });
  const last = `${serversPath(namespace, fleet.at(-1).name)}?resourceVersion=0`;
  await until("the API server's cache", async () => (await cluster.api('GET', last)).text.includes(uids.at(-1)), 600);
}

export const cachedServers = async (cluster, namespace) =>
  (await cluster.must('GET', `${serversPath(namespace)}?resourceVersion=0`)).items;
