import type { Command } from 'commander';
import { duration } from '../../app/settings/settings.js';
import { quote } from '../../protocol/errors.js';
import { SET_LABEL } from '../../model/fleet.js';
import { FLEET_LABEL } from '../../model/game-server.js';
import type { Server, ServerFilter, UsherClient } from '../../remote/index.js';
import { asClientCommand, printJson, warnOfSilentAddresses } from '../connect/connect-allocator.js';
import type { ConnectionFlags } from '../flags/connection-flags.js';
import { as } from '../flags/flags.js';
import { hostOf } from '../output/describe-server.js';
import { formatTable, withClusters } from '../output/table.js';
import { since, spanOf } from '../output/times.js';

const PAGE_SIZE = 500;

interface Flags extends ConnectionFlags {
  readonly namespace: string;
  readonly fleet?: string;
  readonly node?: string;
  readonly selector?: string;
  readonly state?: string;
  readonly olderThan?: number;
  readonly empty?: string;
  readonly player?: string;
  readonly list: string;
}

function filterFrom({ namespace, fleet, node, selector, state, olderThan, empty, player, list }: Flags): ServerFilter {
  if (player === '') throw new Error('--player must not be empty');
  if (node === '') throw new Error('--node must not be empty');
  return {
    namespace,
    nodeName: node,
    labelSelector: [fleet === undefined ? '' : `${FLEET_LABEL}=${fleet}`, selector].filter(Boolean).join(),
    state: state ?? (olderThan === undefined && empty === undefined ? undefined : 'Allocated'),
    allocatedBefore: olderThan === undefined ? undefined : new Date(Date.now() - olderThan),
    ...(player !== undefined && { list, containsValue: player }),
    pageSize: PAGE_SIZE,
  };
}

/** A misspelt name must not pass for a fleet without leaks, or without that player. */
function checkSomeHave(servers: readonly Server[], kind: 'counter' | 'list', name: string, flag: string): void {
  const names = new Set(servers.flatMap((server) => Object.keys(server[`${kind}s`])));
  if (servers.length === 0 || names.has(name)) return;
  const others = names.size > 0 ? `; they have ${[...names].join(', ')}` : '';
  throw new Error(`${flag}: none of these ${servers.length} servers has a ${kind} ${quote(name)}${others}`);
}

async function* serversMatching(client: UsherClient, filter: ServerFilter): AsyncIterable<Server> {
  for await (const server of client.servers(filter)) {
    // A replica of an earlier release ignores the Node.
    if (server.nodeName === (filter.nodeName ?? server.nodeName)) yield server;
  }
}

/** Where a search by player found nobody, the list's name may be why. */
async function checkList(client: UsherClient, { list, containsValue, ...broader }: ServerFilter): Promise<void> {
  if (list === undefined) return;
  const servers: Server[] = [];
  for await (const server of serversMatching(client, broader)) servers.push(server);
  checkSomeHave(servers, 'list', list, '--list');
}

function rowOf(server: Server): (string | number)[] {
  const { state, address, ports, counters, lists, lastAllocatedAt, emptySince, endsAt, keptBecause } = server;
  return [
    server.gameServerName,
    server.deleting ? 'Deleting' : server.closed ? `${state},closed` : state,
    (ports[0] ? `${hostOf(address)}:${ports[0].port}` : address) || '-',
    server.nodeName || '-',
    Date.parse(lastAllocatedAt) ? `${since(lastAllocatedAt)} ago` : '-',
    server.pendingGrants.length,
    Object.entries(counters)
      .map(([key, { count, capacity }]) => `${key}=${count}/${capacity}`)
      .join() || '-',
    Object.entries(lists)
      .map(([key, { values, capacity }]) => `${key}=${values.length}/${capacity}`)
      .join() || '-',
    emptySince ? since(emptySince) : '-',
    endsAt ? `in ${spanOf(Date.parse(endsAt) - Date.now())}` : keptBecause ? `no: ${keptBecause}` : '-',
    server.metadata.labels[SET_LABEL] ?? '-',
  ];
}

const HEADINGS = [
  'NAME',
  'STATE',
  'ADDRESS',
  'NODE',
  'ALLOCATED',
  'PENDING',
  'COUNTERS',
  'LISTS',
  'EMPTY',
  'ENDS',
  'BUILD',
];

const formatServers = (servers: readonly Server[]): string =>
  formatTable(
    withClusters(
      [HEADINGS, ...servers.map(rowOf)],
      servers.map(({ cluster }) => cluster),
    ),
  );

export function serversCommand(command: Command): void {
  command
    .description("List a namespace's game servers")
    .option('-n, --namespace <name>', "the servers' namespace", 'default')
    .option('--fleet <name>', 'only servers of this fleet')
    .option('--node <name>', 'only servers on this Node')
    .option('-l, --selector <labels>', 'a label selector such as mode=ctf')
    .option('--state <state>', 'such as Ready (default: any, or Allocated with the next two)')
    .option('--older-than <duration>', 'only servers that were last allocated this long ago', as(duration))
    .option('--empty <counter>', 'only servers on which this counter is 0')
    .option('--player <value>', 'only servers that have this value in a list')
    .option('--list <name>', 'the list for --player', 'players');
  asClientCommand(command, (flags: Flags) => {
    const filter = filterFrom(flags);
    return async (client) => {
      const { empty } = flags;
      const found: Server[] = [];
      const shown = () => found.filter(({ counters }) => empty === undefined || counters[empty]?.count === 0n);
      try {
        for await (const server of serversMatching(client, filter)) found.push(server);
      } catch (error) {
        // One cluster may be away, and the others' servers are still worth seeing.
        if (!flags.json && shown().length > 0) console.log(formatServers(shown()));
        throw error;
      }
      if (found.length === 0) await checkList(client, filter);
      if (empty !== undefined) checkSomeHave(found, 'counter', empty, '--empty');
      const servers = shown();
      warnOfSilentAddresses(client);
      if (flags.json) printJson({ servers });
      else
        console.log(
          servers.length > 0 ? formatServers(servers) : `No GameServer in namespace ${flags.namespace} matches.`,
        );
    };
  });
}
