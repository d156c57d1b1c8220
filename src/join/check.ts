// Has every Pod of every cluster open new connections to all the others.
import { X509Certificate } from 'node:crypto';
import type { V1Deployment, V1Pod } from '../store/kubernetes/stock-objects.js';
import { parseBoolean } from '../base/parsing/boolean.js';
import { extensionsOf } from '../net/tls/extensions.js';
import { messageOf } from '../protocol/errors.js';
import type { Dialled__Output as Dialled } from '../protocol/generated/usher/v1/Dialled.js';
import type { TlsOptions } from '../protocol/types.js';
import { Connection } from '../remote/connection.js';
import { portOf, settingIn, type Member, type Release } from './member.js';

const DIAL_MS = 20_000;

/** What one cluster's Pods found, or why they could not be asked. */
export type Sight = { readonly context: string } & (
  { readonly cluster: string; readonly byPod: readonly (readonly Dialled[])[] } | { readonly problem: string }
);

export interface Link {
  readonly from: string;
  readonly to: string;
  /** Empty if it works. */
  readonly problem: string;
}

/** The API server vouches for a Pod, so any of its certificate's names will do. */
export function anyNameOn(pem = ''): string | undefined {
  const certificate = new X509Certificate(pem);
  const dns = extensionsOf(certificate).altNames.find(({ kind }) => kind === 'dns');
  return dns?.bytes.toString().replace('*', 'any') ?? /IP Address:([^,]+)/.exec(certificate.subjectAltName ?? '')?.[1];
}

/** The Pod's own peer certificate. */
async function peerTlsOf(member: Member, pod: V1Pod): Promise<TlsOptions | false> {
  if (parseBoolean(settingIn(pod.spec, 'DISABLE_TLS') ?? '')) return false;
  const [peer, server] = await Promise.all([member.filesIn(pod, 'peer'), member.filesIn(pod, 'tls')]);
  return { ca: peer['ca.crt'], cert: peer['tls.crt'], key: peer['tls.key'], serverName: anyNameOn(server['tls.crt']) };
}

async function dialFrom(member: Member, pod: V1Pod) {
  const tls = await peerTlsOf(member, pod);
  const dial = async (address: string) => {
    const connection = new Connection({ address, tls, waitForReady: false });
    const context = { deadline: performance.now() + DIAL_MS };
    return connection.sender.ask(undefined, 'DialSet', {}, context).finally(connection.destroy.bind(connection));
  };
  return member.through(pod, portOf(pod.spec, 'grpc') ?? 0, dial).catch((error: unknown) => {
    throw new Error(`cannot ask the Pod ${pod.metadata?.name ?? ''}: ${messageOf(error)}`, { cause: error });
  });
}

const isRolledOut = ({ metadata, spec, status }: V1Deployment) =>
  status !== undefined &&
  status.observedGeneration === metadata?.generation &&
  [status.replicas, status.updatedReplicas, status.availableReplicas].every((count) => count === spec?.replicas);

export async function lookFrom(member: Member, release: Release): Promise<Sight> {
  const { context } = member;
  try {
    const [allocator] = await member.allocators(release);
    if (!allocator) throw new Error(`Usher is not installed as ${release.namespace}/${release.name}`);
    if (!settingIn(allocator.spec?.template.spec, 'CLUSTER_SET')) throw new Error('Usher runs without a cluster set');
    if (!isRolledOut(allocator))
      throw new Error(
        `the rollout of ${allocator.metadata?.name ?? ''} has not ended. If it is stuck, its newest Pod's log says why`,
      );
    const pods = await member.list<V1Pod>('/api/v1', 'pods', 'allocator', release);
    const running = pods.filter(({ metadata, status }) => status?.phase === 'Running' && !metadata?.deletionTimestamp);
    const answers = await Promise.all(running.map((pod) => dialFrom(member, pod)));
    if (!answers[0]) throw new Error('no Pod is running');
    return { context, cluster: answers[0].cluster, byPod: answers.map(({ reply }) => reply.addresses) };
  } catch (error) {
    return { context, problem: messageOf(error) };
  }
}

/** One for each ordered pair of clusters, and one for each further address that fails. */
export function linksAmong(sights: readonly Sight[]): Link[] {
  return sights.flatMap((sight): Link[] => {
    const from = sight.context;
    if ('problem' in sight) return [{ from, to: '*', problem: sight.problem }];
    const all = sight.byPod.flat();
    const others = sights.flatMap((each) => (each !== sight && 'cluster' in each ? each : []));
    const pairs = others.map(({ context: to, cluster }) => {
      const failed = all.find((each) => each.cluster === cluster && each.problem);
      const isKnownToAll = sight.byPod.every((dialled) => dialled.some((each) => each.cluster === cluster));
      const absence = isKnownToAll ? '' : "none of its Pods answered at the set's addresses";
      const twin = cluster === sight.cluster ? 'the two have one name' : '';
      return { from, to, problem: twin || (failed ? `${failed.address}: ${failed.problem}` : absence) };
    });
    const strays = all.filter(({ cluster, problem }) => problem && !others.some((each) => each.cluster === cluster));
    return [...pairs, ...new Map(strays.map(({ address: to, problem }) => [to, { from, to, problem }])).values()];
  });
}
