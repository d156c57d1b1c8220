import type { Command } from 'commander';
import type { Result } from '../../check/check.js';
import { printJson } from '../connect/connect-allocator.js';
import { variable } from '../flags/connection-flags.js';
import { repeated } from '../flags/flags.js';
import { formatTable } from '../output/table.js';

interface Flags {
  readonly context?: string[];
  readonly installation?: string;
  readonly json?: boolean;
}

function formatResults(results: readonly Result[], hasSeveral: boolean): string {
  const rows = results.flatMap(({ context = '', check, status, message, advice }) => [
    [
      status === 'ok' ? status : status.toUpperCase(),
      `${hasSeveral && context ? `${context}: ` : ''}${check}`,
      message,
    ],
    ...(advice ? [['', '', `To do: ${advice}`]] : []),
  ]);
  const count = (wanted: Result['status']) => results.filter(({ status }) => status === wanted).length;
  return `${formatTable(rows)}\n\nErrors: ${count('error')}. Warnings: ${count('warning')}. Not checked: ${count('unknown')}.`;
}

async function run({ context, installation = variable('installation'), json }: Flags): Promise<void> {
  const { check } = await import('../../check/check.js');
  const contexts = [...new Set(context ?? [variable('context') ?? []].flat())];
  const findings = await check({
    kubeconfig: process.env.KUBECONFIG,
    contexts,
    installation,
    token: variable('token'),
  });
  const has = (wanted: Result['status']) => findings.some(({ status }) => status === wanted);
  process.exitCode = has('error') ? 1 : has('unknown') ? 2 : 0;
  if (json) printJson({ ok: process.exitCode === 0, findings });
  else console.log(formatResults(findings, contexts.length > 1));
}

export function checkCommand(command: Command): void {
  command
    .description('Find what is wrong with an install, and say what to do. It changes nothing')
    .option('--context <name>', 'the kubeconfig context of a cluster (repeatable; default: the current one)', repeated)
    .option('--installation <namespace[/release]>', 'the Helm release, if there are several')
    .option('--json', 'print the findings as JSON')
    .addHelpText(
      'after',
      '\nExit codes: 0 all is well or there are only warnings, 1 an error, 2 something could not be checked.',
    )
    .action(run);
}
