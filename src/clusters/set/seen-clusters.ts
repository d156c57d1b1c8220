// What the replicas of a set tell each other of its clusters, so that a rollout forgets none. See docs/protocol.md.
import { Field } from '../../base/parsing/field.js';
import { isClusterName } from '../../protocol/call-options.js';
import type { Balancer } from '../../remote/pods/balancer.js';
import type { PodGroup } from '../../remote/pods/pod-groups.js';
import type { Pod } from '../../remote/pods/pod.js';
import type { Home } from '../scope.js';

/** Each telling makes a cluster seem a little younger, which must not keep it known for ever. */
const LEAST_MEMORY_MS = 60_000;

interface SeenCluster extends Home {
  readonly isInReach: boolean;
  readonly isDrained: boolean;
  /** 0 while it is in the teller's DNS. */
  readonly outOfDnsSeconds: number;
}

export const formatSeen = (clusters: readonly PodGroup[]): string =>
  JSON.stringify(
    clusters
      .filter(({ name }) => name)
      .map(({ name, id, place, isOutOfReach, isHearsay, isDrained, pods, outOfDnsMs }) => ({
        name,
        id,
        ...place,
        isInReach: !isOutOfReach && !isHearsay,
        isDrained,
        outOfDnsSeconds: pods.length > 0 ? 0 : Math.floor(outOfDnsMs / 1000) + 1,
      })),
  );

function parseSeen(header: string): SeenCluster[] {
  try {
    return (JSON.parse(header) as unknown[])
      .map((entry) => new Field(entry, 'lenient-json'))
      .map((each) => ({
        name: each.get('name').string(),
        id: each.get('id').string(),
        place: { region: each.get('region').string(), priority: Number(each.get('priority').value) || 0 },
        isInReach: each.get('isInReach').boolean(),
        isDrained: each.get('isDrained').boolean(),
        outOfDnsSeconds: Number(each.get('outOfDnsSeconds').value) || 0,
      }))
      .filter(({ name }) => isClusterName(name));
  } catch {
    // A replica of an earlier release sends none.
    return [];
  }
}

export const seenBy = (pods: readonly Pod[]): SeenCluster[] =>
  [...new Set(pods.map(({ seenClusters }) => seenClusters))].flatMap(parseSeen);

/** Adds the clusters that only other Pods know: ones that left DNS before this Pod started, or have just joined. */
export function adopt<Group extends PodGroup>({ clusters, pods }: Balancer<Group>, seen: readonly SeenCluster[]): void {
  const heardOf: Group[] = [];
  for (const each of seen) {
    const { place, isDrained, isInReach, outOfDnsSeconds } = each;
    const facts = { place, isDrained, seenAt: performance.now() - outOfDnsSeconds * 1000 };
    const known = [...clusters.known, ...heardOf].find((cluster) => cluster.isHome(each));
    if (known?.pods.length === 0 && outOfDnsSeconds === 0) Object.assign(known, facts);
    if (known) continue;
    const cluster = clusters.create(each);
    Object.assign(cluster, facts, { isHearsay: true });
    if (!isInReach) cluster.servedAt = -Infinity;
    if (cluster.memoryMsLeft > LEAST_MEMORY_MS) heardOf.push(cluster);
  }
  if (heardOf.length > 0) clusters.update(pods, heardOf);
}
