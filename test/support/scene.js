import { afterAll, beforeAll, inject, onTestFinished } from 'vitest';
import { joinControlPlane, startControlPlane } from './control-plane.js';
import { send } from './http.js';
import { nodeScene } from './node-scene.js';
import { until } from './processes.js';
import { startReplica } from './replica.js';

const endingWithTest =
  (start) =>
  async (...args) => {
    const running = await start(...args);
    onTestFinished(() => running.stop());
    return running;
  };

/** A control plane that is this suite's alone until it ends. It is then emptied, and lent to the next. */
export function useControlPlane() {
  const pool = inject('controlPlanePool');
  async function ask(path) {
    const reply = await send(pool + path);
    if (reply.status !== 200) throw new Error(`the pool of control planes: ${reply.text}`);
    return reply;
  }
  // Hooks run in reverse, so its replicas have stopped by then.
  afterAll(() => stage.cluster && ask(`/return/${stage.cluster.port}`));
  const stage = useStage(async () => joinControlPlane((await ask('/borrow')).json));
  return stage;
}

/** For a suite that stops its control plane, or needs other CRDs than Usher's, or flags for its API server. */
export const useOwnControlPlane = (crdFiles, flags) => useStage(() => startControlPlane(crdFiles, flags));

/** Each test gets a namespace of its own, and replicas that end with it. */
function useStage(start) {
  const stage = {};
  let scenes = 0;
  beforeAll(async () => (stage.cluster = await start()));
  const shared = new Map();
  afterAll(async () => {
    for (const replica of shared.values()) await (await replica).stop();
    await stage.cluster?.stop();
  });

  stage.replica = endingWithTest((options) => startReplica(stage.cluster, options));
  /** One replica for all of the suite's tests that only call it. Resolves once it has seen the namespace's servers. */
  stage.sharedReplica = async (namespace, options) => {
    const key = JSON.stringify(options);
    if (!shared.has(key)) shared.set(key, startReplica(stage.cluster, options));
    const [replica, { length }] = [await shared.get(key), await stage.cluster.servers(namespace)];
    await until(
      `its watch of ${namespace}`,
      async () => (await replica.metric('usher_gameservers', `"${namespace}"`)) === length,
    );
    return replica;
  };
  stage.node = async (node) => {
    const scene = await nodeScene(stage.cluster, node);
    return { ...scene, startAgent: endingWithTest(scene.startAgent), startRelay: endingWithTest(scene.startRelay) };
  };
  stage.fleet = async (count, extra) => {
    const namespace = `scene-${++scenes}`;
    await stage.cluster.namespace(namespace);
    await stage.cluster.addFleet(namespace, count, extra);
    return { namespace, request: { namespace }, allocated: () => stage.cluster.allocatedNames(namespace) };
  };
  return stage;
}
