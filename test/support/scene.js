import { afterAll, beforeAll, inject, onTestFinished } from 'vitest';
import { joinControlPlane, startControlPlane } from './control-plane.js';
import { send } from './http.js';
import { nodeScene } from './node-scene.js';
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
  let lent;
  // Hooks run in reverse, so this follows the emptying.
  afterAll(() => lent && send(`${pool}/return`, { body: lent }));
  return useStage(async () => {
    const { status, text, json } = await send(`${pool}/borrow`);
    if (status !== 200) throw new Error(`no control plane: ${text}`);
    return joinControlPlane((lent = json));
  });
}

/** For a suite that stops its control plane, or installs things in it. */
export const useOwnControlPlane = (crdFiles) => useStage(() => startControlPlane(crdFiles));

/** Each test gets a namespace of its own, and replicas that end with it. */
function useStage(start) {
  const stage = {};
  let scenes = 0;
  beforeAll(async () => (stage.cluster = await start()));
  afterAll(() => stage.cluster.stop());

  stage.replica = endingWithTest((options) => startReplica(stage.cluster, options));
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
