import { Option, type Command } from 'commander';
import { duration } from '../../app/settings/settings.js';
import type { JoinOrder } from '../../join/join.js';
import { printable } from '../../protocol/errors.js';
import { as, commaSeparated, repeated } from '../flags/flags.js';
import { formatTable } from '../output/table.js';

/** On GKE, a first export takes about five minutes to reach DNS. */
const JOIN_TIMEOUT_MS = 600_000;

type Flags = Omit<JoinOrder, 'timeoutMs' | 'kubeconfig'> & { readonly timeout?: number };

async function run(flags: Flags): Promise<void> {
  const context = [...new Set(flags.context)];
  if (context.length < 2) throw new Error('name at least two clusters, as in --context eu --context us');
  const { join } = await import('../../join/join.js');
  const links = await join(
    {
      ...flags,
      context,
      kubeconfig: process.env.KUBECONFIG,
      timeoutMs: flags.timeout ?? (flags.check ? 0 : JOIN_TIMEOUT_MS),
    },
    {
      result(text) {
        console.log(printable(text));
      },
      progress(text) {
        console.error(printable(text));
      },
    },
  );
  if (!links) {
    console.error(flags.dryRun ? 'Nothing was changed.' : 'Apply these values, and then run this with --check.');
    return;
  }
  const rows = links.map(({ from, to, problem }) => [from, to, problem || 'ok']);
  console.log(formatTable([['FROM', 'TO', 'RESULT'], ...rows]));
  if (links.some(({ problem }) => problem)) throw new Error('not every cluster could be seen to reach every other');
}

export function joinCommand(command: Command): void {
  command
    .description('Make several clusters one cluster set, and check that each reaches every other')
    .requiredOption('--context <name>', 'the kubeconfig context of a cluster (repeatable)', repeated)
    .option('--installation <namespace[/release]>', 'the Helm release (default: the one that runs, or usher/usher)')
    .option('--addresses <host:port,...>', "the set's addresses, where clusters export no Services", commaSeparated)
    .option('--no-ca', 'store no CA, because your values name certificates of your own')
    .option('-f, --values <file>', "further values for every cluster, as Helm's flag (repeatable)", repeated)
    .option('--set <key=value>', 'the same, for one value (repeatable)', repeated)
    .option('--chart <chart>', 'the chart to install (default: the one that came with this command)')
    .addOption(
      new Option('--print', "store the CA, and print each cluster's values in place of running Helm").conflicts([
        'values',
        'set',
        'chart',
      ]),
    )
    .option('--dry-run', 'show what would be done, and change nothing')
    .addOption(new Option('--check', 'only dial every pair').conflicts(['print', 'dryRun']))
    .option(
      '--timeout <duration>',
      'how long to wait for a gap to close (default: 10m, or 0s with --check)',
      as(duration),
    )
    .addHelpText('after', '\nExit codes: 0 done, 1 a gap or any error.')
    .action(run);
}
