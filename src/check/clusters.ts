import { linksAmong, lookFrom } from '../join/check.js';
import type { Capacity } from '../protocol/types.js';
import { failureOf, withClient } from './calls.js';
import { error, ok, unknown, type Check, type Finding } from './findings.js';
import type { Install } from './install.js';

const MEND_LINK =
  'Check routes, firewalls and NetworkPolicies in that direction, and that both clusters trust one CA. If a cluster has left for good, name it in allocator.clusterSet.removed.';

function* problemsIn({ peers, unanswered = [] }: Capacity): Iterable<Finding> {
  for (const { cluster, cause } of unanswered)
    yield error(`the cluster ${cluster} does not answer: ${cause}`, MEND_LINK);
  for (const { namespace, policy, endpoint, state, cause } of peers) {
    const what = `the allocation policy ${namespace}/${policy}`;
    if (state === 'broken')
      yield error(`${what} is broken: ${cause}`, 'Correct the policy, or the Secret that it names.');
    else if (state === 'down')
      yield error(
        `${what} cannot reach ${endpoint}: ${cause}`,
        'Check the network, the certificates and that cluster.',
      );
    else if (state === 'up') yield ok(`${what} reaches ${endpoint}`);
  }
}

/** What one cluster's running Pods know of the others. */
export const checkOtherClusters: Check = async function* (install) {
  if (!install.setting('CLUSTER_SET') && install.isOn('DISABLE_MULTI_CLUSTER')) return;
  yield* await withClient(install, (client) => client.capacity()).then(problemsIn, (thrown: unknown) => [
    failureOf('a call for the capacity of other clusters', thrown),
  ]);
};

/** Has every Pod of a cluster set open new connections to all the others. */
export async function checkPairs(installs: readonly Install[]): Promise<Finding[]> {
  const inSet = installs.some((each) => each.setting('CLUSTER_SET')) ? installs : [];
  const sights = await Promise.all(inSet.map(({ member, release }) => lookFrom(member, release)));
  const findings = linksAmong(sights).map(({ from, to, problem }) => {
    if (to === '*')
      return unknown(`${from} could not dial the other clusters: ${problem}`, 'Mend that, and run this again.');
    return problem ? error(`${from} cannot reach ${to}: ${problem}`, MEND_LINK) : ok(`${from} reaches ${to}`);
  });
  const asked = sights.flatMap((each) => ('cluster' in each ? each.cluster : []));
  const reached = sights.flatMap((each) => ('byPod' in each ? each.byPod.flat().map(({ cluster }) => cluster) : []));
  const others = [...new Set(reached)].filter((cluster) => cluster && !asked.includes(cluster));
  if (others.length > 0 && asked.length === sights.length)
    findings.push(
      unknown(`nothing was dialled from ${others.join(' or ')}`, 'Give a --context for each cluster of the set.'),
    );
  return findings;
}
