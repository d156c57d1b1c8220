import { addPolicy, base64, putClientSecret } from './policies.js';
import { until } from './processes.js';
import { settle } from './replica.js';
import { useControlPlane } from './scene.js';

/** Two control planes, each with its own CA. Calls enter at `home`, whose policies may lead to `far`. */
export function useTwoClusters() {
  const [home, far] = [useControlPlane(), useControlPlane()];

  async function scene({ homeServers = 0, farServers = 0, extra } = {}) {
    const near = await home.fleet(homeServers, extra);
    await far.fleet(0);
    const away = await far.fleet(farServers, extra);
    const { namespace } = near;
    const { ca, ...identity } = far.cluster.pki.client;
    await putClientSecret(home.cluster, namespace, 'far', identity);
    const request = { namespace, multiClusterSetting: { enabled: true } };
    const remote = { namespace: away.namespace, secretName: 'far', serverCa: base64(ca) };
    return {
      near,
      away,
      request,
      sharedPeer: () => far.sharedReplica(away.namespace),
      /** Without endpoints it means the home cluster. */
      policy: (name, priority, allocationEndpoints, more) =>
        addPolicy(home.cluster, namespace, {
          name,
          priority,
          ...(allocationEndpoints && { ...remote, allocationEndpoints }),
          ...more,
        }),
      async enter(env, options) {
        const replica = await home.replica({
          env: { NAMESPACES: namespace, ...env },
          values: { allocator: { multiCluster: { enabled: true }, namespaces: [namespace] } },
          ...options,
        });
        const peers = async () => (await replica.client.capacity(namespace)).peers;
        const stateOf = async (name) => (await peers()).find(({ policy }) => policy === name)?.state;
        return {
          ...replica,
          peers,
          stateOf,
          untilPeer: (name, state) => until(`${name} to be ${state}`, async () => (await stateOf(name)) === state),
          call: (options, json) => settle(replica.client.allocate({ ...request, ...json }, options)),
        };
      },
    };
  }
  return { home, far, scene };
}
