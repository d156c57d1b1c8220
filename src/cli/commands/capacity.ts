import type { Command } from 'commander';
import { printable } from '../../protocol/errors.js';
import type { Capacity } from '../../remote/index.js';
import { asClientCommand, EXIT_ERROR, printJson, warnOfSilentAddresses } from '../connect/connect-allocator.js';
import type { ConnectionFlags } from '../flags/connection-flags.js';
import { formatTable, withClusters } from '../output/table.js';

const DEMAND_COLUMNS = ['DEMAND', 'WAITING', 'START-UP', 'SIZE ASKED', 'SET BY', 'WHEN'];

const rounded = (value: number) => Number(value < 100 ? value.toPrecision(2) : value.toFixed());

const demandCells = (demand: Capacity['fleets'][number]['demand']) =>
  demand
    ? [
        `${rounded(demand.perSecond)}/s`,
        rounded(demand.waiting),
        `${rounded(demand.startUpSeconds)} s`,
        demand.size,
        demand.reason,
        `${demand.askedSecondsAgo.toFixed()} s ago`,
      ]
    : DEMAND_COLUMNS.map(() => '-');

const seatsCell = (freeSeats: Record<string, number> = {}) =>
  Object.entries(freeSeats)
    .map(([name, seats]) => `${name}=${seats}`)
    .join() || '-';

function formatCapacity({ fleets, clusters, peers, unanswered = [] }: Capacity, only: string | undefined): string {
  const states = [...new Set(['Ready', 'Allocated', ...fleets.flatMap((each) => Object.keys(each.states)).sort()])];
  const hasDemand = fleets.some(({ demand }) => demand);
  const hasSeats = fleets.some(({ freeSeats }) => freeSeats);
  const fleetRows = [
    [
      'NAMESPACE',
      'FLEET',
      ...states.map((state) => state.toUpperCase()),
      ...(hasSeats ? ['FREE SEATS'] : []),
      ...(hasDemand ? DEMAND_COLUMNS : []),
    ],
    ...fleets.map((each) => [
      each.namespace,
      each.fleet || '(none)',
      ...states.map((state) => each.states[state] ?? 0),
      ...(hasSeats ? [seatsCell(each.freeSeats)] : []),
      ...(hasDemand ? demandCells(each.demand) : []),
    ]),
  ];
  const fleetTable = formatTable(
    withClusters(
      fleetRows,
      [...fleets, ...unanswered].map(({ cluster }) => cluster),
    ),
  );
  const peerTable = formatTable([
    ['NAMESPACE', 'POLICY', 'CLUSTER', 'ENDPOINT', 'STATE', 'CAUSE'],
    ...peers.map(({ namespace, policy, cluster, endpoint, state, cause }) => [
      namespace,
      policy,
      cluster,
      endpoint,
      state,
      cause,
    ]),
  ]);
  return [
    fleets.length > 0 ? fleetTable : `There are no GameServers${only ? ` in namespace ${only}` : ''}.`,
    ...(clusters
      ? [
          formatTable([
            ['CLUSTER', 'REGION', 'PRIORITY'],
            ...clusters.map(({ name, region, priority }) => [name, region, priority]),
          ]),
        ]
      : []),
    ...(peers.length > 0 ? [peerTable] : []),
    ...[...new Set(fleets.flatMap(({ cluster, draining }) => (draining ? (cluster ?? '') : [])))].map((cluster) =>
      printable(`Cluster ${cluster} is draining, and opens none of its Ready servers.`),
    ),
    ...unanswered.map(({ cluster, cause }) => printable(`Cluster ${cluster} did not answer: ${cause}`)),
  ].join('\n\n');
}

export function capacityCommand(command: Command): void {
  command.description('Show servers by Fleet and state, free seats, and the other clusters');
  command.option('-n, --namespace <name>', 'only this namespace');
  asClientCommand(command, (flags: ConnectionFlags & { readonly namespace?: string }) => async (client) => {
    const capacity = await client.capacity(flags.namespace);
    warnOfSilentAddresses(client);
    if (flags.json) printJson(capacity);
    else console.log(formatCapacity(capacity, flags.namespace));
    if (capacity.unanswered || client.silentAddresses.length > 0) process.exitCode = EXIT_ERROR;
  });
  command.addHelpText('after', '\nExit codes: 0 done, 1 a cluster did not answer, or any other error.');
}
