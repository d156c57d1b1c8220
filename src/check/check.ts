import type { V1Pod } from '../store/kubernetes/stock-objects.js';
import { Member, type Release } from '../join/member.js';
import { findRelease } from '../join/plan.js';
import { messageOf } from '../protocol/errors.js';
import { checkAutoscalers } from './autoscalers.js';
import { checkApiService, checkDryRuns } from './calls.js';
import { checkCertificates, checkClientPolicy } from './certificates.js';
import { checkOtherClusters, checkPairs } from './clusters.js';
import { error, unknown, type Check, type Finding } from './findings.js';
import { checkFleets } from './fleets.js';
import { Install } from './install.js';
import { checkAgents, checkPods, checkService } from './pods.js';
import { checkRecentCalls } from './recent-calls.js';
import { checkFlowControl, checkRights, checkWrites } from './rights.js';

/** Causes come before what they would break. */
const CHECKS: Readonly<Record<string, Check>> = {
  pods: checkPods,
  agents: checkAgents,
  service: checkService,
  rights: checkRights,
  writes: checkWrites,
  'flow-control': checkFlowControl,
  certificates: checkCertificates,
  'client-policy': checkClientPolicy,
  'dry-runs': checkDryRuns,
  'api-service': checkApiService,
  'recent-calls': checkRecentCalls,
  fleets: checkFleets,
  autoscalers: checkAutoscalers,
  clusters: checkOtherClusters,
};

export interface CheckOrder {
  readonly kubeconfig: string | undefined;
  /** Empty for the current one. */
  readonly contexts: readonly string[];
  readonly installation: string | undefined;
  readonly token: string | undefined;
}

export interface Result extends Finding {
  /** Absent for a pair of clusters. */
  readonly context?: string;
  readonly check: string;
}

/** A check that fails does not stop the others. */
async function resultsOf(install: Install, [check, run]: [string, Check]): Promise<Result[]> {
  const findings: Finding[] = [];
  try {
    for await (const finding of run(install)) findings.push(finding);
  } catch (thrown) {
    findings.push(
      unknown(
        `not checked: ${messageOf(thrown)}`,
        'Run this again. If a right is missing, run it as an administrator.',
      ),
    );
  }
  return findings.map((finding) => ({ context: install.member.context, check, ...finding }));
}

async function installIn(member: Member, release: Release, token: string | undefined): Promise<Install | undefined> {
  const [deployment] = await member.allocators(release);
  const pods = await member.list<V1Pod>('/api/v1', 'pods', 'allocator', release);
  return (
    deployment &&
    new Install(
      member,
      release,
      deployment,
      pods.filter((each) => !each.metadata?.deletionTimestamp),
      token,
    )
  );
}

/** Looks for what is wrong with an install, in one cluster or several. It changes nothing. */
export async function check({ kubeconfig, contexts, installation, token }: CheckOrder): Promise<Result[]> {
  const members = await Promise.all(
    (contexts.length > 0 ? contexts : [undefined]).map((each) => Member.open(kubeconfig, each)),
  );
  const [installs, results] = [[] as Install[], [] as Result[]];
  try {
    for (const member of members) {
      const where = { context: member.context, check: 'install' };
      try {
        const release = await findRelease([member], installation);
        const install = await installIn(member, release, token);
        if (!install) {
          results.push({
            ...where,
            ...error("Usher's chart is not installed", 'Install it, or correct --context and --installation.'),
          });
          continue;
        }
        installs.push(install);
        results.push(...(await Promise.all(Object.entries(CHECKS).map(resultsOf.bind(null, install)))).flat());
      } catch (thrown) {
        results.push({
          ...where,
          ...unknown(
            messageOf(thrown),
            'Check that kubectl works with this context, or pass --installation NAMESPACE.',
          ),
        });
      }
    }
    return [...results, ...(await checkPairs(installs)).map((finding) => ({ check: 'pairs', ...finding }))];
  } finally {
    for (const { api } of members) api.close();
  }
}
