import { createInterface } from 'node:readline/promises';
import type { Command } from 'commander';
import { asUsherError, printable, UsherError } from '../../protocol/errors.js';
import type { Grant, GrantRequest, Release, UsherClient } from '../../remote/index.js';
import { asClientCommand, EXIT_NOTHING, printJson } from '../connect/connect-allocator.js';
import type { ConnectionFlags } from '../flags/connection-flags.js';
import { describeServer } from '../output/describe-server.js';
import { formatTable } from '../output/table.js';

const EXIT_CODES = '\nExit codes: 0 done, 2 the key holds no grant, 1 any error.';

interface Flags extends ConnectionFlags {
  readonly namespace: string;
  readonly server?: string;
  readonly multiCluster?: boolean;
  readonly confirm?: boolean;
  readonly keepServer?: boolean;
  readonly yes?: boolean;
}

/** Returns a function that reads the request. */
function addGrantFlags(command: Command): (flags: Flags) => GrantRequest {
  command
    .argument('<idempotency-key>', 'the key that the grant was made with')
    .option('-n, --namespace <name>', "the servers' namespace", 'default')
    .option('--server <name>', 'only a grant on this GameServer is meant')
    .option('--multi-cluster', "look in every cluster of the namespace's allocation policies");
  return ({ namespace, server, multiCluster = false }) => ({
    namespace,
    idempotencyKey: command.args[0] ?? '',
    gameServerName: server,
    multiClusterSetting: { enabled: multiCluster },
  });
}

const formatGrant = ({ state, grantedAt, lapsesAt, client, allocation, lapsedValues, lapsedCount }: Grant): string =>
  formatTable([
    ['State', lapsesAt ? `${state}, until ${lapsesAt}` : state],
    ['Granted', grantedAt || 'unknown'],
    ['Client', client || 'unknown'],
    ...(lapsedCount > 0 ? [['Lapsed', lapsedValues.join(', ') || `${lapsedCount} values`]] : []),
    ...describeServer(allocation),
  ]);

function formatRelease({ outcome, gameServerName, kept, endsAt }: Release): string {
  const told = {
    SHUT_DOWN: `Released. ${gameServerName} had no other grant, and is shut down.`,
    RETURNED: `Released. ${gameServerName} ${endsAt ? `ends at ${endsAt} if it stays empty` : 'stays Allocated'}.`,
    NOT_FOUND: 'The key holds no grant. Nothing was changed.',
  };
  return printable([told[outcome], ...kept.map((cause) => `Kept: ${cause}`)].join('\n'));
}

const playersOn = ({ counters, lists }: Grant['allocation']): string[] => [
  ...Object.entries(counters).flatMap(([name, { count }]) =>
    count === 0n ? [] : `the counter ${name} is at ${count}`,
  ),
  ...Object.entries(lists).flatMap(([name, { values }]) =>
    values.length === 0 ? [] : `the list ${name} has ${values.length}`,
  ),
];

async function isAgreed(question: string): Promise<boolean> {
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  const ended = new Promise<string>((resolve) => terminal.once('close', resolve.bind(null, '')));
  const answer = await Promise.race([terminal.question(question).catch(() => ''), ended]);
  terminal.close();
  return /^y(?:es)?$/i.test(answer.trim());
}

/** Rejects unless the key's server shows nobody, or the user agrees. */
async function askAboutPlayers(client: UsherClient, request: GrantRequest): Promise<void> {
  const grant = await client.getGrant({ ...request, peek: true }).catch((error: unknown) => {
    if (asUsherError(error).code !== 'NOT_FOUND') throw error;
  });
  const signs = grant ? playersOn(grant.allocation) : [];
  if (!grant || signs.length === 0) return;
  const warning = `${grant.allocation.gameServerName} may have players: ${signs.join(', and ')}`;
  if (!process.stdin.isTTY)
    throw new UsherError('FAILED_PRECONDITION', `${warning}. To release the grant anyway, add --yes`);
  if (!(await isAgreed(printable(`${warning}.\nRelease the grant? [y/N] `))))
    throw new UsherError('CANCELLED', 'nothing was released');
}

export function grantCommand(command: Command): void {
  const requestOf = addGrantFlags(
    command.description('Show the server that an idempotency key holds, and change nothing'),
  );
  command.option('--confirm', 'instead, keep the grant from lapsing');
  asClientCommand(command, (flags: Flags) => async (client) => {
    const request = requestOf(flags);
    const grant = await (flags.confirm ? client.confirm(request) : client.getGrant({ ...request, peek: true }));
    if (flags.json) printJson(grant);
    else console.log(formatGrant(grant));
  });
  command.addHelpText('after', EXIT_CODES);
}

export function releaseCommand(command: Command): void {
  const requestOf = addGrantFlags(
    command.description('Undo a grant, and shut its server down if nobody else is on it'),
  );
  command.option('--keep-server', 'leave the server Allocated in any case');
  command.option('-y, --yes', 'do not ask first if the server shows players');
  asClientCommand(command, (flags: Flags) => async (client) => {
    const request = requestOf(flags);
    if (!flags.yes) await askAboutPlayers(client, request);
    const release = await client.release({ ...request, keepServer: flags.keepServer });
    if (flags.json) printJson(release);
    else console.log(formatRelease(release));
    if (release.outcome === 'NOT_FOUND') process.exitCode = EXIT_NOTHING;
  });
  command.addHelpText('after', EXIT_CODES);
}
