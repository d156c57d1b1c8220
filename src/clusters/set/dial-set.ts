import { asUsherError } from '../../protocol/errors.js';
import type { Dialled__Output as Dialled } from '../../protocol/generated/usher/v1/Dialled.js';
import { Sleeper } from '../../protocol/timing.js';
import type { ClientOptions } from '../../protocol/types.js';
import { Connection, type RemoteCluster } from '../../remote/connection.js';
import { plainly } from '../../remote/pods/plain-causes.js';
import type { Pod } from '../../remote/pods/pod.js';

const CONNECT_MS = 6000;
const ASK_MS = 3000;

/** Connections that are open outlive a new firewall rule and a change of certificates, so they prove nothing. */
export async function dialSet(options: ClientOptions): Promise<Dialled[]> {
  const connection = new Connection({ ...options, maxAttempts: 1 });
  const { balancer } = connection;
  /** An empty hand-over changes nothing, and only a peer may make one. */
  const refusalIn = (cluster: RemoteCluster) =>
    cluster.ask('HandOver', {}, { deadline: performance.now() + ASK_MS }).then(
      () => '',
      (error: unknown) => asUsherError(error).message,
    );
  const troubleOf = ({ state, cause }: Pod) =>
    state === 'serving' ? '' : plainly(cause, 'the peer certificate') || 'not ready';
  try {
    const sleeper = new Sleeper();
    balancer.listeners.add(sleeper.wake);
    for (const until = performance.now() + CONNECT_MS; balancer.isConnecting && performance.now() < until;)
      await sleeper.sleep(until - performance.now());
    const answered = connection.clusters.map(async (cluster) => {
      const { pods, name, isServing } = cluster;
      const refusal = isServing ? await refusalIn(cluster) : '';
      return pods.map((pod) => ({ address: pod.address, cluster: name, problem: troubleOf(pod) || refusal }));
    });
    const silent = balancer.silentAddresses.map(({ address, cause }) => ({
      address,
      cluster: '',
      problem: plainly(cause, 'the peer certificate'),
    }));
    return [...(await Promise.all(answered)).flat(), ...silent];
  } finally {
    connection.destroy();
  }
}
