import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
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
export function checkUpgradable({ allocator }: ClusterPlan, { chart }: HelmWishes): void {
  if (allocator && !allocator.metadata?.annotations?.['meta.helm.sh/release-name'])
    throw new Error('Helm did not install Usher there. Pass --print, and give the values to the tool that did');
  const installed = allocator?.metadata?.labels?.['helm.sh/chart'];
  if (allocator && chart === undefined && installed !== `usher-${VERSION}`)
    throw new Error(`it runs the chart ${installed}, and this is Usher ${VERSION}. Upgrade first, or pass --chart`);
}

export async function runHelm(
  plan: ClusterPlan,
  release: Release,
  wishes: HelmWishes,
  isTrial: boolean,
): Promise<void> {
  const { chart = OWN_CHART, values = [], set = [] } = wishes;
  const args = [
    ...['upgrade', '--install', '--create-namespace', '--reset-then-reuse-values', '--values=-'],
    ...[`--kube-context=${plan.context}`, `--namespace=${release.namespace}`],
    ...values.map((file) => `--values=${file}`),
    ...set.map((pair) => `--set=${pair}`),
    ...(isTrial ? ['--dry-run=client'] : []),
    ...['--', release.name, chart],
  ];
  const helm = spawn('helm', args, { stdio: ['pipe', 'ignore', 'pipe'] });
  helm.stdin.on('error', () => undefined).end(JSON.stringify(plan.values));
  const [[code], complaint] = await Promise.all([once(helm, 'close') as Promise<[number]>, text(helm.stderr)]).catch(
    (error: unknown) => {
      throw new Error(`cannot run helm: ${messageOf(error)}. Install it, or pass --print`, { cause: error });
    },
  );
  if (code !== 0) throw new Error(`helm failed: ${complaint.trim()}`);
}
