import type { Allocation, DryRun } from '#client';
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
  readonly idempotencyKey?: string;
  readonly wait?: number;
  readonly strict?: boolean;
  readonly nodeSelector?: string;
  readonly dryRun?: boolean;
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
  command
    .option('--idempotency-key <key>', 'every call with this key gets the same server')
    .option('--wait <duration>', 'how long to wait for a match', as(duration))
    .option('--strict', 'skip servers on which an action would be clipped or skipped')
    .option('--node-selector <labels>', "a label selector on the server's Node")
    .addOption(
      new Option('--dry-run', 'show what would happen, and change nothing').conflicts(['idempotencyKey', 'wait']),
    );
  addConnectionFlags(command);
  command.addHelpText('after', '\nExit codes: 0 allocated, 2 no capacity, 1 any error.');

  command.action(async (flags: Flags) => {
    const request = await requestFrom(flags);
    const { idempotencyKey, wait: waitMs, strict, nodeSelector, timeout: timeoutMs } = flags;
    await withAllocator(flags, async (client) => {
      if (flags.dryRun) {
        const result = await client.dryRun(request, { strict, nodeSelector });
        if (flags.json) printJson(result);
        else console.log(formatDryRun(result));
        if (!result.allocation) process.exitCode = EXIT_NO_CAPACITY;
        return;
      }
      // A key that a person types may well have been used before.
      const isRetry = idempotencyKey !== undefined;
      const allocation = await client.allocate(request, {
        idempotencyKey,
        isRetry,
        waitMs,
        strict,
        nodeSelector,
        timeoutMs,
      });
      if (flags.json) printJson(allocation);
      else console.log(formatAllocation(allocation));
    });
  });
}
