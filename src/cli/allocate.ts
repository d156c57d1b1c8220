import type { AllocateOptions, Allocation, DryRun } from '#client';
import { OPTION_RULES } from '#client/call-options';
import { Option, type Command } from 'commander';
import {
  addConnectionFlags,
  EXIT_NO_CAPACITY,
  printJson,
  withAllocator,
  type ConnectionFlags,
} from './connect-allocator.js';
import { as } from './flags.js';
import { addRequestFlags, requestFrom, type RequestFlags } from './request-flags.js';
import { duration } from './settings.js';
import { formatTable } from './table.js';

interface Flags extends ConnectionFlags, RequestFlags {
  readonly dryRun?: boolean;
}

/** Adds a flag for each call option that has one.  */
function addOptionFlags(command: Command): { readOptions: () => AllocateOptions; notForDryRun: string[] } {
  const flags = OPTION_RULES.flatMap(([name, { flag, kind, scope }]) => {
    if (!flag) return [];
    const option = new Option(...flag);
    command.addOption(kind === 'duration' ? option.argParser(as(duration)) : option);
    return [{ name, scope, attribute: option.attributeName() }];
  });
  const given = () => flags.filter(({ attribute }) => command.getOptionValue(attribute) !== undefined);
  return {
    readOptions: () =>
      Object.fromEntries(given().map(({ name, attribute }) => [name, command.getOptionValue(attribute)])),
    notForDryRun: flags.filter(({ scope }) => scope !== 'match').map(({ attribute }) => attribute),
  };
}

function formatAllocation({
  gameServerName,
  address,
  ports,
  nodeName,
  source,
  counters,
  lists,
  metadata,
}: Allocation): string {
  const host = address.includes(':') ? `[${address}]` : address;
  return formatTable([
    ['Server', gameServerName],
    ...(ports.length === 0 ? [['Address', address]] : []),
    ...ports.map(({ name, port }) => ['Address', `${host}:${port}${name && ` (${name})`}`]),
    ['Node', nodeName],
    ['Source', source],
    ...Object.entries(counters).map(([key, { count, capacity }]) => ['Counter', `${key} ${count}/${capacity}`]),
    ...Object.entries(lists).map(([key, { values, capacity }]) => [
      'List',
      `${key} ${values.length}/${capacity} ${values.join(', ')}`,
    ]),
    ...Object.entries(metadata.labels).map(([key, value]) => ['Label', `${key}=${value}`]),
  ]);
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
    ? `A real call would get:\n${formatAllocation(allocation)}`
    : 'A real call would get no server.';
  return `${tried}\n\nNothing was changed. ${verdict}`;
}

export function allocateCommand(command: Command): void {
  command.description('Allocate one game server');
  addRequestFlags(command);
  const { readOptions, notForDryRun } = addOptionFlags(command);
  command.addOption(new Option('--dry-run', 'show what would happen, and change nothing').conflicts(notForDryRun));
  addConnectionFlags(command);
  command.addHelpText('after', '\nExit codes: 0 allocated, 2 no capacity, 1 any error.');

  command.action(async (flags: Flags) => {
    const request = await requestFrom(flags);
    const options = readOptions();
    await withAllocator(flags, async (client) => {
      if (flags.dryRun) {
        const result = await client.dryRun(request, options);
        if (flags.json) printJson(result);
        else console.log(formatDryRun(result));
        if (!result.allocation) process.exitCode = EXIT_NO_CAPACITY;
        return;
      }
      // A key that a person types may well have been used before.
      const isRetry = options.idempotencyKey !== undefined;
      const allocation = await client.allocate(request, { ...options, isRetry, timeoutMs: flags.timeout });
      if (flags.json) printJson(allocation);
      else console.log(formatAllocation(allocation));
    });
  });
}
