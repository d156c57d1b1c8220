import { randomUUID } from 'node:crypto';
import { Option, type Command } from 'commander';
import { duration } from '../../app/settings/settings.js';
import { printable, quote } from '../../protocol/errors.js';
import { checkPlacing, DRY_RUN_RULES, OPTION_RULES } from '../../protocol/call-options.js';
import { asOnePlayer, parsePing, parsePings } from '../../protocol/pings.js';
import type { AllocateOptions, Allocation, AllocationRequest, DryRun } from '../../remote/index.js';
import { asClientCommand, EXIT_NOTHING, printJson } from '../connect/connect-allocator.js';
import type { ConnectionFlags } from '../flags/connection-flags.js';
import { as, commaSeparated } from '../flags/flags.js';
import { addRequestFlags, callFrom, type RequestFlags } from '../flags/request-flags.js';
import { describeServer } from '../output/describe-server.js';
import { formatTable } from '../output/table.js';

interface Flags extends ConnectionFlags, RequestFlags {
  readonly dryRun?: boolean;
}

/** Adds a flag for each call option that has one.  */
function addOptionFlags(command: Command): { readOptions: () => AllocateOptions; notForDryRun: string[] } {
  const flags = OPTION_RULES.flatMap(([name, { flag, kind }]) => {
    if (!flag) return [];
    const option = new Option(...flag);
    if (kind === 'duration') option.argParser(as(duration));
    if (kind === 'names') option.argParser(commaSeparated);
    if (kind === 'pings')
      option.argParser((text, earlier?: string) => (earlier ? `${earlier.replace(/;\s*$/, '')};${text}` : text));
    if (kind === 'ping')
      option.argParser(as({ placeholder: 'ms', hint: 'a number of milliseconds', parse: parsePing }));
    command.addOption(option);
    return [{ name, kind, attribute: option.attributeName() }];
  });
  const given = () => flags.filter(({ attribute }) => command.getOptionValue(attribute) !== undefined);
  return {
    readOptions: () =>
      Object.fromEntries(
        given().map(({ name, kind, attribute }) => {
          const value: unknown = command.getOptionValue(attribute);
          return [name, kind === 'pings' ? [asOnePlayer(parsePings(String(value), '--pings'))] : value];
        }),
      ),
    notForDryRun: flags
      .filter(({ name }) => !DRY_RUN_RULES.some(([each]) => each === name))
      .map(({ attribute }) => attribute),
  };
}

/** The allocator skips an action on a counter or list that the server lacks, and the call succeeds. */
function warnOfSkippedActions(request: AllocationRequest, server: Allocation): void {
  for (const [kind, field] of [
    ['counter', 'counters'],
    ['list', 'lists'],
  ] as const) {
    const present = Object.keys(server[field]);
    for (const name of Object.keys(request[field] ?? {}).filter((each) => !present.includes(each))) {
      const others = present.length > 0 ? `; it has ${present.join(', ')}` : '';
      const problem = `${server.gameServerName} has no ${kind} ${quote(name)}${others}`;
      console.error(
        printable(`usher: warning: ${problem}. That action is skipped; --strict would pass over such a server.`),
      );
    }
  }
}

function formatDryRun({ allocation, selector, shortfalls }: DryRun): string {
  const tried = formatTable([
    ['SELECTOR', 'RESULT', 'MATCHED LABELS', 'RULED OUT'],
    ...shortfalls.map((each) => {
      const causes = Object.entries(each.ruledOut).map(([cause, count]) => `${count} ${cause}`);
      return [each.selector, 'no match', each.matchedLabels, causes.join(', ') || '-'];
    }),
    ...(allocation ? [[selector, allocation.gameServerName, '-', '-']] : []),
  ]);
  const verdict = allocation
    ? `A real call would get:\n${formatTable(describeServer(allocation))}`
    : 'A real call would get no server.';
  return `${tried}\n\nNothing was changed. ${verdict}`;
}

export function allocateCommand(command: Command): void {
  command.description('Allocate one game server');
  addRequestFlags(command);
  const { readOptions, notForDryRun } = addOptionFlags(command);
  command.addOption(new Option('--dry-run', 'show what would happen, and change nothing').conflicts(notForDryRun));
  asClientCommand(command, async (flags: Flags) => {
    const { request, options: annotated } = await callFrom(flags);
    const options = { ...annotated, ...readOptions() };
    checkPlacing(options, (name) => OPTION_RULES.find(([each]) => each === name)?.[1].flag?.[0].split(' ')[0] ?? name);
    return async (client) => {
      if (flags.dryRun) {
        const result = await client.dryRun(
          request,
          Object.fromEntries(DRY_RUN_RULES.map(([name]) => [name, options[name]])),
        );
        if (flags.json) printJson(result);
        else console.log(formatDryRun(result));
        const { allocation, unanswered = [] } = result;
        for (const { cluster, cause } of unanswered)
          console.error(printable(`usher: cluster ${cluster} did not answer: ${cause}`));
        if (allocation) warnOfSkippedActions(request, allocation);
        else process.exitCode = unanswered.length > 0 ? 1 : EXIT_NOTHING;
        return;
      }
      // A key that a person types may well have been used before.
      const { idempotencyKey = randomUUID() } = options;
      const marks = options.idempotencyKey === undefined ? { isFirst: true, prefersNear: true } : { isRetry: true };
      const allocation = await client.allocate(request, {
        ...options,
        idempotencyKey,
        ...marks,
        timeoutMs: flags.timeout,
      });
      // Agones ignores the key.
      const hasKey = client.status.isUsher && !allocation.isUnrecorded;
      const keyRows = hasKey ? [['Key', `${idempotencyKey} ("usher release" undoes the grant)`]] : [];
      if (flags.json) printJson({ ...allocation, ...(hasKey && { idempotencyKey }) });
      else console.log(formatTable([...describeServer(allocation), ...keyRows]));
      warnOfSkippedActions(request, allocation);
    };
  });
  command.addHelpText('after', '\nExit codes: 0 allocated, 2 no capacity, 1 any error.');
}
