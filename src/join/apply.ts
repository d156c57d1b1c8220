import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { isDeepStrictEqual } from 'node:util';
import { VERSION } from '../base/version.js';
import { NamedObject } from '../issuer/objects.js';
import { messageOf } from '../protocol/errors.js';
import type { Release } from './member.js';
import type { ClusterPlan } from './plan.js';

const OWN_CHART = fileURLToPath(new URL('../../charts/usher', import.meta.url));

export interface HelmWishes {
  readonly chart?: string | undefined;
  readonly values?: readonly string[] | undefined;
  readonly set?: readonly string[] | undefined;
}

export async function storeCa({ member, ca }: ClusterPlan, { namespace }: Release): Promise<void> {
  if (!ca?.write) return;
  const home = new NamedObject(member.api, `/api/v1/namespaces/${namespace}`, `the namespace ${namespace}`);
  if (!(await home.read())) await home.create({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace } });
  const { stored, pair } = ca.write;
  await member.secrets.write(stored, { files: { 'tls.crt': pair.cert, 'tls.key': pair.key } });
}

/** Joining must not take a release over from another tool, or upgrade it in passing. */
function checkUpgradable({ allocator }: ClusterPlan, { chart }: HelmWishes): void {
  if (allocator && !allocator.metadata?.annotations?.['meta.helm.sh/release-name'])
    throw new Error('Helm did not install Usher there. Pass --print, and give the values to the tool that did');
  const installed = allocator?.metadata?.labels?.['helm.sh/chart'];
  if (allocator && chart === undefined && installed !== `usher-${VERSION}`)
    throw new Error(`it runs the chart ${installed}, and this is Usher ${VERSION}. Upgrade first, or pass --chart`);
}

/** A release, as Helm prints it. `config` has every value that is not the chart's own. */
interface HelmRelease {
  readonly info?: { readonly status?: string };
  readonly config?: { readonly allocator?: { readonly clusterName?: string } };
}

async function helm(
  { context }: ClusterPlan,
  { namespace }: Release,
  args: readonly string[],
  input = '',
): Promise<HelmRelease> {
  const child = spawn('helm', [`--kube-context=${context}`, `--namespace=${namespace}`, ...args]);
  child.stdin.on('error', () => undefined).end(input);
  const ended = once(child, 'close') as Promise<[number]>;
  const [[code], output, complaint] = await Promise.all([ended, text(child.stdout), text(child.stderr)]).catch(
    (error: unknown) => {
      throw new Error(`cannot run helm: ${messageOf(error)}. Install it, or pass --print`, { cause: error });
    },
  );
  if (code !== 0) throw new Error(`helm failed: ${complaint.trim()}`);
  // Helm says first that it has pulled a chart.
  return JSON.parse(output.slice(output.indexOf('{'))) as HelmRelease;
}

export function upgrade(
  plan: ClusterPlan,
  release: Release,
  wishes: HelmWishes,
  isTrial = false,
): Promise<HelmRelease> {
  const { chart = OWN_CHART, values = [], set = [] } = wishes;
  const args = [
    ...['upgrade', '--install', '--create-namespace', '--reset-then-reuse-values', '--output=json', '--values=-'],
    ...values.map((file) => `--values=${file}`),
    ...set.map((pair) => `--set=${pair}`),
    ...(isTrial ? ['--dry-run=client'] : []),
    ...['--', release.name, chart],
  ];
  return helm(plan, release, args, JSON.stringify(plan.values));
}

/** Has Helm check the values. An upgrade that changes none is left out, so that `helm rollback` still undoes the join. */
export async function tryUpgrade(plan: ClusterPlan, release: Release, wishes: HelmWishes) {
  checkUpgradable(plan, wishes);
  const { config } = await upgrade(plan, release, wishes, true);
  const present = plan.allocator && (await helm(plan, release, ['status', '--output=json', '--', release.name]));
  const isDone = !wishes.chart && present?.info?.status === 'deployed' && isDeepStrictEqual(present.config, config);
  return { clusterName: config?.allocator?.clusterName, isDone };
}
