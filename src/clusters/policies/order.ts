import { compareText } from '../../base/collections.js';
import { quickHash } from '../../base/hash.js';
import type { ResolvedPolicy, Policy } from './policy.js';

/**
 * One policy for each cluster, in the order in which to try them. Within a priority, clusters run a race whose times
 * come from the seed and their own name and weight. So a seed keeps its order when other clusters come and go.
 */
export function orderClusters<T extends { readonly policy: Policy }>(choices: readonly T[], seed: string): T[] {
  const groups = new Map<string, { first: T; totalWeight: number; count: number }>();
  for (const choice of choices.toSorted((a, b) => compareText(a.policy.name, b.policy.name))) {
    const { priority, cluster, weight } = choice.policy;
    const group = groups.get(`${priority} ${cluster}`) ?? { first: choice, totalWeight: 0, count: 0 };
    groups.set(`${priority} ${cluster}`, group);
    // A policy with weight 0 is out of use, though it still lowers its cluster's mean.
    if (group.totalWeight === 0) group.first = choice;
    group.totalWeight += weight;
    group.count++;
  }

  const start = quickHash(seed);
  const runners = [...groups.values()]
    .filter(({ totalWeight }) => totalWeight > 0)
    .map(({ first, totalWeight, count }) => {
      const uniform = (quickHash(first.policy.cluster, start) + 0.5) / 2 ** 32;
      return { first, time: -Math.log(uniform) / (totalWeight / count) };
    })
    .sort((a, b) => a.first.policy.priority - b.first.policy.priority || a.time - b.time);

  const byCluster = new Map<string, T>();
  for (const { first } of runners) if (!byCluster.has(first.policy.cluster)) byCluster.set(first.policy.cluster, first);
  return [...byCluster.values()];
}

/** One policy for each of these clusters that has any. Priority and weight only choose among a cluster's own policies. */
export function namedClusters<T extends { readonly policy: Policy }>(
  choices: readonly T[],
  names: readonly string[],
): T[] {
  const preferred = choices.toSorted(
    ({ policy: a }, { policy: b }) =>
      Number(a.weight === 0) - Number(b.weight === 0) || a.priority - b.priority || compareText(a.name, b.name),
  );
  return names.flatMap((name) => preferred.find(({ policy }) => policy.cluster === name) ?? []);
}

/** One policy for each cluster and namespace that can hold a key. Those of weight 0 count, because a cluster that is being drained holds grants. */
export function byKeeper(policies: readonly ResolvedPolicy[]): ResolvedPolicy[] {
  const keepers = new Map<string, ResolvedPolicy>();
  for (const resolved of policies) {
    const { cluster, name, serverNamespace } = resolved.policy;
    const id = `${serverNamespace} ${cluster || name}`;
    if (keepers.get(id)?.problem !== undefined || !keepers.has(id)) keepers.set(id, resolved);
  }
  return [...keepers.values()];
}
