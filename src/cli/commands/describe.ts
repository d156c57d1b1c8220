import type { Command } from 'commander';
import { SET_LABEL } from '../../model/fleet.js';
import { quote, UsherError } from '../../protocol/errors.js';
import type { Server, ServerDetails } from '../../remote/index.js';
import { asClientCommand, printJson, warnOfSilentAddresses } from '../connect/connect-allocator.js';
import type { ConnectionFlags } from '../flags/connection-flags.js';
import { describeServer } from '../output/describe-server.js';
import { formatTable } from '../output/table.js';
import { since } from '../output/times.js';

const EMPTY: Readonly<Record<string, string>> = { empty: 'yes', occupied: 'no' };

const when = (time: string) => (Date.parse(time) ? `${time} (${since(time)} ago)` : 'an unknown time');

function matchRows({ lastAllocatedAt, emptySince, endsAt }: Server, details: ServerDetails): string[][] {
  const { openedBy, openedAt, standingGrants, keyedGrants, emptiness, whyKept } = details;
  const opener = openedBy || (standingGrants < 0 ? 'someone other than Usher' : 'a client that was not recorded');
  const others = standingGrants - keyedGrants.length;
  return [
    ['Allocated', `by ${opener}, at ${when(openedAt || lastAllocatedAt)}`],
    ...keyedGrants.map(({ keyHash, client, grantedAt, lapsesAt }) => [
      'Grant',
      `keyHash ${keyHash}, to ${client || 'unknown'}, at ${when(grantedAt)}${lapsesAt && `, pending until ${lapsesAt}`}`,
    ]),
    ...(others > 0
      ? [['Grant', `${others} with no key on record, the server's last at ${when(lastAllocatedAt)}`]]
      : []),
    ...(standingGrants === 0 ? [['Grant', 'none stands']] : []),
    ['Empty', `${EMPTY[emptiness] ?? 'not known'}${emptySince ? `, since ${when(emptySince)}` : ''}`],
    endsAt ? ['Ends', `at ${endsAt}, if it stays empty`] : ['Kept', `because ${whyKept}`],
  ];
}

function format(server: Server): string {
  const { state, deleting, closed, details, metadata } = server;
  const [name = [], ...rest] = describeServer(server);
  return formatTable([
    name,
    ['State', `${state}${deleting ? ', being deleted' : ''}${closed ? ', closed' : ''}`],
    ['Build', `${metadata.labels[SET_LABEL] ?? 'none'}${details?.oldBuild ? ', which its Fleet is replacing' : ''}`],
    ...(details && state === 'Allocated' ? matchRows(server, details) : []),
    ...(details ? [] : [['Details', 'none, because an earlier release of Usher answered']]),
    ...rest,
  ]);
}

export function describeCommand(command: Command): void {
  command
    .description('Show who allocated a server, its build and grants, whether it is empty, and why it is kept')
    .argument('<server>', "the GameServer's name")
    .option('-n, --namespace <name>', "the server's namespace", 'default');
  asClientCommand(
    command,
    ({ namespace, json }: ConnectionFlags & { readonly namespace: string }) =>
      async (client) => {
        const [gameServerName = ''] = command.args;
        const servers: Server[] = [];
        try {
          // A replica of an earlier release ignores the name, and lists them all.
          for await (const each of client.servers({ namespace, gameServerName, pageSize: 1000 }))
            if (each.gameServerName === gameServerName) servers.push(each);
        } catch (error) {
          // Another cluster's silence does not undo a find.
          if (servers.length === 0) throw error;
        }
        warnOfSilentAddresses(client);
        if (servers.length === 0) {
          const code = client.silentAddresses.length > 0 ? 'UNAVAILABLE' : 'NOT_FOUND';
          throw new UsherError(code, `found no GameServer ${quote(gameServerName)} in namespace ${namespace}`);
        }
        if (json) printJson({ servers });
        else console.log(servers.map(format).join('\n\n'));
      },
  );
  command.addHelpText('after', '\nExit codes: 0 found, 2 there is no such server, 1 any error.');
}
