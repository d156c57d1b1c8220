// What happens to the clusters while calls are made. Each is given the world.
import { sleep } from '../faulty-store.js';

const OUTAGE_MS = 10_000;
/** Short enough that a cluster never counts as out of reach. */
const BLIP_MS = 1800;

const isFrom = (from, { pods }) => pods.some(({ name }) => from.startsWith(`${name}.`));

export async function block(world, forMs, isBlocked) {
  world.network.blocks.add(isBlocked);
  await sleep(forMs);
  world.network.blocks.delete(isBlocked);
}

export const cutOff = (cluster) => (from, pod) => (pod.cluster === cluster) !== isFrom(from, cluster);

function outage(world) {
  const cluster = world.pick(world.clusters);
  world.oracle.outOfReach(cluster, OUTAGE_MS);
  return cluster;
}

/** Two blips in a row are an outage. */
function brieflyTroubled(world) {
  const cluster = world.pick(world.clusters);
  if (performance.now() - cluster.troubledAt < 3 * BLIP_MS) world.oracle.outOfReach(cluster, BLIP_MS);
  cluster.troubledAt = performance.now();
  return cluster;
}

export const EPISODES = {
  slowness: (world) => block(world, BLIP_MS, cutOff(brieflyTroubled(world))),
  async blip(world) {
    const { pods } = brieflyTroubled(world);
    for (const pod of pods) pod.dropConnections();
    await sleep(BLIP_MS);
    for (const pod of pods) pod.isListening = true;
  },
  async apiServerBlip(world) {
    const { plane } = brieflyTroubled(world);
    plane.setDown(true);
    await sleep(BLIP_MS);
    plane.setDown(false);
  },
  pause: (world) => block(world, OUTAGE_MS, cutOff(outage(world))),
  /** Callers still reach both sides. */
  partition(world) {
    const isCut = cutOff(outage(world));
    for (const other of world.clusters) world.oracle.outOfReach(other, OUTAGE_MS);
    return block(world, OUTAGE_MS, (from, pod) => from.startsWith('pod-') && isCut(from, pod));
  },
  async hangingWrites(world) {
    const { plane } = outage(world);
    plane.webhooks.set('default', 'hangs');
    await sleep(OUTAGE_MS);
    plane.webhooks.clear();
  },
  async outOfDns(world) {
    const cluster = outage(world);
    cluster.isInDns = false;
    await sleep(OUTAGE_MS);
    cluster.isInDns = true;
  },
  /** The new Pods have never seen the missing cluster. */
  async newPodsWhileOutOfDns(world) {
    const gap = EPISODES.outOfDns(world);
    for (const cluster of world.clusters.filter(({ isInDns }) => isInDns)) world.addPod(cluster);
    await gap;
  },
  async rollout(world) {
    const cluster = world.pick(world.clusters);
    const old = [...cluster.pods];
    for (const pod of old) world.addPod(pod.cluster);
    await sleep(5000);
    for (const pod of old) (pod.drain(), world.removeFromDns(pod));
    await sleep(5000);
    for (const pod of old) pod.running.finish().then(() => pod.kill());
  },
  crash(world) {
    const pod = world.pick(world.pick(world.clusters).pods);
    pod.kill();
    world.removeFromDns(pod);
    world.addPod(pod.cluster);
  },
  join: (world) => void world.addCluster('sa'),
  clientRestart: (world) => (world.restartClient(), world.restartClient()),
};
