// What `usher join` will do in each cluster. Whatever would stop it halfway is found here, before any change.
import type { V1Deployment } from '../store/kubernetes/stock-objects.js';
import { quote } from '../protocol/errors.js';
import { inEach, releaseOf, settingIn, type Member, type Release } from './member.js';
import { planCas, ROOT_SECRET, type CaFacts, type CaStep } from './shared-ca.js';

const DEFAULT_RELEASE: Release = { namespace: 'usher', name: 'usher' };
/** As in the chart's schema. */
const CLUSTER_NAME = /^[A-Za-z0-9][\w.:/@-]{0,252}$/;

export interface JoinWishes {
  /** In place of an exported name. */
  readonly addresses: readonly string[] | undefined;
  readonly managesCa: boolean;
}

export interface ClusterPlan {
  readonly member: Member;
  readonly context: string;
  /** Undefined where Usher is not installed yet. */
  readonly allocator: V1Deployment | undefined;
  readonly ca: CaStep | undefined;
  readonly values: object;
}

/** `wanted` is a namespace, or namespace/release. The clusters must agree, or their Services would have different names. */
export async function findRelease(members: readonly Member[], wanted: string | undefined): Promise<Release> {
  const [namespace, name] = wanted?.split('/') ?? [];
  const given = { ...(namespace && { namespace }), ...(name && { name }) };
  const found = (await inEach(members, (member) => member.allocators(given))).flat().map(releaseOf);
  const names = [...new Set(found.map((each) => `${each.namespace}/${each.name}`))];
  if (names.length > 1)
    throw new Error(
      `Usher is installed as ${names.join(' and ')}${members.length > 1 ? ', but a set has one namespace and release name' : ''}. Choose with --installation`,
    );
  return found[0] ?? { ...DEFAULT_RELEASE, ...given };
}

async function caFactsOf(member: Member, release: Release, allocator: V1Deployment | undefined) {
  const read = (name: string) => member.secrets.read(release.namespace, name);
  const fullName = release.name.includes('usher') ? release.name : `${release.name}-usher`;
  const issuers = `${allocator?.metadata?.name ?? `${fullName}-allocator`}-ca`;
  const root = await read(ROOT_SECRET);
  // The Secrets of an earlier install outlive it, and its clients may too.
  const name = allocator ? await member.caSecretOf(allocator) : root.metadata ? ROOT_SECRET : issuers;
  if (name === undefined) return undefined;
  const current = await read(name);
  const isPresent = Boolean(allocator ?? current.metadata);
  return { context: member.context, current: isPresent ? current : undefined, isIssuers: name === issuers, root };
}

async function networkOf(member: Member, allocator: V1Deployment | undefined, { addresses }: JoinWishes) {
  if (addresses) return { clusterSet: { addresses } };
  const joined = settingIn(allocator?.spec?.template.spec, 'CLUSTER_SET');
  if (joined && !joined.includes('.svc.clusterset.local')) return { clusterSet: { addresses: joined.split(',') } };
  const served = await member.findServiceExport();
  if (!served)
    throw new Error('it serves no ServiceExport. Connect the clusters as docs/clusters.md says, or pass --addresses');
  const service = allocator && (await member.serviceOf(allocator));
  if (service && service.spec?.clusterIP !== 'None')
    throw new Error(
      `the Service ${service.metadata?.name ?? ''} is not headless, and Kubernetes cannot change that in place. ` +
        'See "The Service" in docs/install.md, or pass --addresses',
    );
  return { service: { clusterIP: 'None' }, serviceExport: { enabled: true, ...served } };
}

/** A new install runs what a running one does. */
function imageOf(allocator: V1Deployment | undefined) {
  const { image = '' } = allocator?.spec?.template.spec?.containers[0] ?? {};
  const [, repository, tag] = /^(.+?)(?::([^:/@]+(?:@.+)?))?$/.exec(image) ?? [];
  return repository && { image: { repository, tag } };
}

export async function planJoin(
  members: readonly Member[],
  release: Release,
  wishes: JoinWishes,
): Promise<ClusterPlan[]> {
  const found = await inEach(members, async (member) => {
    const [allocator] = await member.allocators(release);
    const clusterName = settingIn(allocator?.spec?.template.spec, 'CLUSTER_NAME') ?? member.context;
    if (!CLUSTER_NAME.test(clusterName))
      throw new Error(
        `${quote(clusterName)} cannot be a cluster's name. Rename the context, or set allocator.clusterName`,
      );
    const network = await networkOf(member, allocator, wishes);
    const lacksCrds = !allocator && !(await member.findKind('gameservers', ['agones.dev']));
    const caFacts: CaFacts | undefined = wishes.managesCa ? await caFactsOf(member, release, allocator) : undefined;
    return { member, allocator, clusterName, network, lacksCrds, caFacts };
  });
  for (const each of found) {
    const isAlike = (other: typeof each) =>
      other.clusterName === each.clusterName ||
      other.member.connection.server.href === each.member.connection.server.href;
    const twin = found.find((other) => other !== each && isAlike(other));
    if (twin)
      throw new Error(
        `the contexts ${each.member.context} and ${twin.member.context} are one cluster, or have one clusterName`,
      );
  }
  // Where a running install has certificates from elsewhere, they are its owner's to share.
  const caFacts = found.flatMap((each) => each.caFacts ?? []);
  const cas = caFacts.length === found.length ? planCas(caFacts) : [];
  const running = found.find(({ allocator }) => allocator)?.allocator;
  return found.map(({ member, allocator, clusterName, network, lacksCrds }, index) => {
    const ca = cas[index];
    const values = {
      ...(!allocator && imageOf(running)),
      ...(lacksCrds && { crds: { install: true } }),
      allocator: { clusterName, ...network, ...(ca && { tls: { existingCASecret: ca.secret } }) },
    };
    return { member, context: member.context, allocator, ca, values };
  });
}
