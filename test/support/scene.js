import { afterAll, beforeAll, onTestFinished } from 'vitest';
import { startControlPlane } from './control-plane.js';
import { startReplica } from './replica.js';

/** One control plane for a suite. Each test gets a namespace of its own, and replicas that end with it. */
export function useControlPlane(crdFiles) {
  const stage = {};
  let scenes = 0;
  beforeAll(async () => (stage.cluster = await startControlPlane(crdFiles)));
  afterAll(() => stage.cluster.stop());

  stage.replica = async (options) => {
    const replica = await startReplica(stage.cluster, options);
    onTestFinished(() => replica.stop());
    return replica;
  };
  stage.fleet = async (count, extra) => {
    const namespace = `scene-${++scenes}`;
    await stage.cluster.namespace(namespace);
    await stage.cluster.addFleet(namespace, count, extra);
    return { namespace, request: { namespace }, allocated: () => stage.cluster.allocatedNames(namespace) };
  };
  return stage;
}
