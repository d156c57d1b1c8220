import { existsSync, realpathSync } from 'node:fs';
import { isIPv6 } from 'node:net';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import type { Attachment } from '../../app/parts/games.js';
import type { DevFacts } from '../../app/start-dev.js';
import { printable } from '../../protocol/errors.js';
import type { FleetManifest } from '../../dev/manifests/fleet-manifest.js';
import { GROUP_VERSION, KIND } from '../../input/manifest/allocation-schema.js';
import { FLEET_LABEL, idOf } from '../../model/game-server.js';

const shellWord = (word: string): string =>
  /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`;
const commandLine = (...words: string[]): string => `  ${words.map(shellWord).join(' ')}`;

/** Plain "usher" only if another shell would find this very program; npm's additions to PATH do not count. */
function ownCommand(): string {
  const main = fileURLToPath(new URL('../main.js', import.meta.url));
  const dirs = (process.env.PATH ?? '').split(path.delimiter).filter((dir) => !dir.includes('node_modules'));
  const onPath = dirs.map((dir) => path.join(dir, 'usher')).find(existsSync);
  return onPath && realpathSync(onPath) === realpathSync(main) ? 'usher' : path.resolve(main, '../../usher');
}

const addressOf = (host: string, port: number) => `${isIPv6(host) ? `[${host}]` : host}:${port}`;

/** For a program that starts `usher dev`. What is off is null. */
export function devJson({
  settings,
  host,
  server: { ports, clusterName },
  clientDir,
  kubeconfig,
  attached,
  manifests,
}: DevFacts): string {
  const at = (port: number | undefined, prefix = '', suffix = '') =>
    port === undefined ? null : prefix + addressOf(host, port) + suffix;
  const file = (name: string) => path.join(clientDir, name);
  return JSON.stringify({
    address: at(ports.grpc),
    restUrl: at(ports.http, settings.DISABLE_TLS ? 'http://' : 'https://'),
    metricsUrl: at(ports.metrics, 'http://', '/metrics'),
    cluster: clusterName,
    tls: settings.DISABLE_TLS
      ? null
      : { dir: clientDir, ca: file('ca.crt'), cert: file('tls.crt'), key: file('tls.key') },
    kubeconfig: kubeconfig ?? null,
    sdk: attached ? { grpcPort: attached.grpcPort, httpPort: attached.httpPort } : null,
    skipped: manifests.skipped,
  });
}

function describeFleets({
  manifests: { fleets, servers, nodes, skipped },
  isRun,
  refillMs,
  attached,
  host,
}: DevFacts): string[] {
  const sizing = ({ replicas, autoscaler, refills }: FleetManifest) => {
    if (autoscaler)
      return `, by its FleetAutoscaler${refillMs === undefined ? `, every ${autoscaler.syncMs / 1000} s` : ''}`;
    if (replicas === 0) return '; give it replicas, or pass its FleetAutoscaler too';
    return refills || refillMs !== undefined
      ? ''
      : '; as on a cluster, Allocated servers count, unless you pass --refill';
  };
  const describeFleet = (fleet: FleetManifest) =>
    `Fleet ${idOf(fleet.template.server)}: ${fleet.replicas} ${isRun ? 'starting' : 'Ready'}${sizing(fleet)}`;
  const describeAttachment = ({ server, grpcPort, httpPort }: Attachment) =>
    `Start your game. It finds the SDK on ports ${grpcPort} and ${httpPort}, and becomes ${idOf(server)} at ${addressOf(server.address || host, server.ports[0]?.port ?? 0)}`;
  return [
    ...(attached && !isRun
      ? []
      : [...fleets.map(describeFleet), ...(servers.length > 0 ? [`GameServers: ${servers.length}`] : [])]),
    ...(attached ? [describeAttachment(attached)] : []),
    ...(nodes.length > 0 ? [`Nodes: ${nodes.length}`] : []),
    ...(attached && !isRun && fleets.some(({ refills }) => !refills)
      ? ['Not used: replicas and FleetAutoscalers (without --run, your game is the only server)']
      : []),
    ...skipped.map((document) => `Not used: ${document}`),
  ].map((line) => printable(`  ${line}`));
}

/** What `usher dev` serves, and commands that call it. */
export function devBanner(facts: DevFacts): string {
  const {
    settings,
    host,
    server: { ports },
    clientDir,
    kubeconfig,
    manifests: { fleets, servers },
    attached,
  } = facts;
  const at = (port: number) => addressOf(host, port);
  const fleet = fleets.find(({ replicas }) => replicas > 0)?.template;
  const example =
    attached?.server ??
    (fleet ?? servers.find(({ server }) => server.state === 'Ready') ?? fleets[0]?.template ?? servers[0])?.server;
  const namespace = example?.namespace;
  const fleetName = example?.labels.get(FLEET_LABEL);
  const body = JSON.stringify({
    namespace: namespace ?? 'default',
    ...(fleetName && { gameServerSelectors: [{ matchLabels: { [FLEET_LABEL]: fleetName } }] }),
  });
  const tlsFlags = (plaintext: string[], ca: string, cert: string, key: string) => {
    const file = (name: string) => path.join(clientDir, name);
    if (settings.DISABLE_TLS) return plaintext;
    return [ca, file('ca.crt'), ...(settings.DISABLE_MTLS ? [] : [cert, file('tls.crt'), key, file('tls.key')])];
  };

  const calls: string[] = [];
  if (ports.grpc !== undefined) {
    const access = [
      '--address',
      at(ports.grpc),
      ...(settings.DISABLE_TLS ? ['--plaintext'] : ['--tls-dir', clientDir]),
    ];
    const target = ['--namespace', namespace ?? 'default', ...(fleetName ? ['--fleet', fleetName] : [])];
    calls.push(commandLine(ownCommand(), 'allocate', ...access, ...target));
  }
  if (ports.http !== undefined) {
    const url = `${settings.DISABLE_TLS ? 'http' : 'https'}://${at(ports.http)}/gameserverallocation`;
    calls.push(commandLine('curl', '-sS', ...tlsFlags([], '--cacert', '--cert', '--key'), '-d', body, url));
  }
  if (ports.grpc !== undefined) {
    const flags = tlsFlags(['-plaintext'], '-cacert', '-cert', '-key');
    calls.push(commandLine('grpcurl', ...flags, '-d', body, at(ports.grpc), 'allocation.AllocationService/Allocate'));
  }
  if (kubeconfig) {
    const spec = fleetName ? { selectors: [{ matchLabels: { [FLEET_LABEL]: fleetName } }] } : {};
    const object = JSON.stringify({ apiVersion: GROUP_VERSION, kind: KIND, metadata: { namespace }, spec });
    calls.push(
      `${commandLine('echo', object)} |${commandLine('kubectl', '--kubeconfig', kubeconfig, 'create', '-f', '-', '-o', 'yaml').slice(1)}`,
    );
  }

  return [
    `Usher is serving an in-memory fleet on ${[...new Set([ports.grpc, ports.http])].flatMap((port) => (port ? [at(port)] : [])).join(' and ')}.`,
    ...describeFleets(facts),
    ...(ports.metrics === undefined ? [] : [`  Metrics: http://${at(ports.metrics)}/metrics`]),
    ...(kubeconfig ? [`  Kubeconfig: ${kubeconfig}`] : []),
    '',
    'Allocate a server with any of these:',
    ...calls.flatMap((call) => ['', call]),
    '',
  ].join('\n');
}
