// Has every Pod of every cluster open new connections to all the others.
import { X509Certificate } from 'node:crypto';
import type { V1Deployment, V1Pod } from '@kubernetes/client-node';
import { parseBoolean } from '../base/parsing/boolean.js';
import type { Files } from '../issuer/secrets.js';
import { extensionsOf } from '../net/tls/extensions.js';
import { messageOf } from '../protocol/errors.js';
import type { Dialled__Output as Dialled } from '../protocol/generated/usher/v1/Dialled.js';
import type { TlsOptions } from '../protocol/types.js';
import { Connection } from '../remote/connection.js';
import { forwardPort } from '../store/kubernetes/client/port-forward.js';
import { settingIn, USER_AGENT, type Member, type Release } from './member.js';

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

/** The files in one of a Pod's volumes. */
async function filesIn(member: Member, pod: V1Pod, volume: string): Promise<Files> {
  const { secret, projected } = pod.spec?.volumes?.find(({ name }) => name === volume) ?? {};
  const sources = secret
    ? [{ items: secret.items, name: secret.secretName }]
    : projected?.sources?.map((each) => each.secret);
  const files: Record<string, string | undefined> = {};
  for (const source of sources ?? []) {
    const stored = await member.secrets.read(pod.metadata?.namespace ?? '', source?.name ?? '');
    const isMounted = (key: string) => source?.items?.some((item) => item.key === key) ?? true;
    for (const [key, text] of Object.entries(stored.files)) if (isMounted(key)) files[key] = text;
  }
  return files;
}

/** The Pod's own peer certificate. The API server vouches for the Pod, so any of its server's names will do. */
async function peerTlsOf(member: Member, pod: V1Pod): Promise<TlsOptions | false> {
  if (parseBoolean(settingIn(pod.spec, 'DISABLE_TLS') ?? '')) return false;
  const [peer, server] = await Promise.all([filesIn(member, pod, 'peer'), filesIn(member, pod, 'tls')]);
  const certificate = new X509Certificate(server['tls.crt'] ?? '');
  const dns = extensionsOf(certificate).altNames.find(({ kind }) => kind === 'dns');
  const ip = /IP Address:([^,]+)/.exec(certificate.subjectAltName ?? '')?.[1];
  const serverName = dns?.bytes.toString().replace('*', 'any') ?? ip;
  return { ca: peer['ca.crt'], cert: peer['tls.crt'], key: peer['tls.key'], serverName };
}

async function dialFrom(member: Member, pod: V1Pod) {
  const [namespace, name] = [pod.metadata?.namespace ?? '', pod.metadata?.name ?? ''];
  const port = pod.spec?.containers[0]?.ports?.find((each) => each.name === 'grpc')?.containerPort ?? 0;
  const tls = await peerTlsOf(member, pod);
  const tunnel = await forwardPort(member.connection, USER_AGENT, { namespace, name, port });
  let connection: Connection | undefined;
  try {
    connection = new Connection({ address: tunnel.address, tls, waitForReady: false });
    return await connection.sender.ask(undefined, 'DialSet', {}, { deadline: performance.now() + DIAL_MS });
  } catch (error) {
    throw new Error(`cannot ask the Pod ${name}: ${tunnel.failure ?? messageOf(error)}`, { cause: error });
  } finally {
    connection?.destroy();
    tunnel.close();
  }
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
