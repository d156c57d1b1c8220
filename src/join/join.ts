import { setTimeout as sleep } from 'node:timers/promises';
import { stringify } from 'yaml';
import { storeCa, tryUpgrade, upgrade, type HelmWishes } from './apply.js';
import { linksAmong, lookFrom, type Link } from './check.js';
import { inEach, Member, type Release } from './member.js';
import { findRelease, planJoin, type ClusterPlan } from './plan.js';

const CHECK_AGAIN_MS = 5000;
const USUAL_WAIT_MS = 180_000;

export interface JoinOrder extends HelmWishes {
  readonly kubeconfig: string | undefined;
  readonly context: readonly string[];
  readonly installation?: string | undefined;
  readonly addresses?: readonly string[] | undefined;
  readonly ca: boolean;
  readonly print?: boolean | undefined;
  readonly dryRun?: boolean | undefined;
  readonly check?: boolean | undefined;
  readonly timeoutMs: number;
}

/** Each is given whole lines. */
export interface JoinOutput {
  result(text: string): void;
  progress(text: string): void;
}

/** Until no gap is left, or the time is up. An export takes a while to reach DNS, and a Secret to reach Pods. */
async function check(members: readonly Member[], release: Release, timeoutMs: number, output: JoinOutput) {
  const begun = performance.now();
  const told = new Set<string>();
  for (;;) {
    const links = linksAmong(await Promise.all(members.map((member) => lookFrom(member, release))));
    const gap = links.find(({ problem }) => problem);
    if (!gap || performance.now() + CHECK_AGAIN_MS > begun + timeoutMs) return links;
    // Pods that start and stop make gaps for a while, which are no cause for worry.
    const isLong = performance.now() - begun > USUAL_WAIT_MS;
    const line = isLong
      ? `Still waiting, from ${gap.from} to ${gap.to === '*' ? 'the others' : gap.to}: ${gap.problem}`
      : 'Waiting for the rollouts to end, and for DNS to follow.';
    if (!told.has(line)) output.progress(line);
    told.add(line);
    await sleep(CHECK_AGAIN_MS);
  }
}

async function carryOut(plans: readonly ClusterPlan[], release: Release, order: JoinOrder, output: JoinOutput) {
  const trials = order.print ? [] : await inEach(plans, (plan) => tryUpgrade(plan, release, order));
  if (new Set(trials.map(({ clusterName }) => clusterName)).size < trials.length)
    throw new Error('your values give several clusters one allocator.clusterName. Leave it out');
  const note = (order.values ?? order.set) ? ', beneath your --values and --set' : '';
  for (const { context, allocator, ca, values } of plans) {
    if (!allocator) output.progress(`${context} has no release ${release.namespace}/${release.name} yet.`);
    output.progress(`${context} ${ca?.summary ?? 'takes its certificates from its values'}.`);
    if (order.print || order.dryRun) output.result(`---\n# ${context}${note}\n${stringify(values).trimEnd()}`);
  }
  if (order.dryRun) return;
  await inEach(plans, (plan) => storeCa(plan, release));
  // One at a time, so that a failure leaves the later ones as they were.
  for (const plan of plans.filter((_plan, at) => trials[at]?.isDone === false)) {
    output.progress(
      `${plan.allocator ? 'Upgrading' : 'Installing'} ${release.namespace}/${release.name} in ${plan.context}.`,
    );
    await inEach([plan], () => upgrade(plan, release, order));
  }
}

/** Makes the clusters one set. Resolves to what dialling found, or to undefined if there was nothing to dial yet. */
export async function join(order: JoinOrder, output: JoinOutput): Promise<Link[] | undefined> {
  const members = await Promise.all(order.context.map((context) => Member.open(order.kubeconfig, context)));
  try {
    const release = await findRelease(members, order.installation);
    if (!order.check) {
      const plans = await planJoin(members, release, { addresses: order.addresses, managesCa: order.ca });
      await carryOut(plans, release, order, output);
    }
    return order.print || order.dryRun ? undefined : await check(members, release, order.timeoutMs, output);
  } finally {
    for (const { api } of members) api.close();
  }
}
