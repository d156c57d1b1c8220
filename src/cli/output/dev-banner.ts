import { existsSync, realpathSync } from 'node:fs';
import { isIPv6 } from 'node:net';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import type { Attachment } from '../../app/parts/games.js';
import type { DevFacts } from '../../app/start-dev.js';
import { printable } from '../../protocol/errors.js';
import type { FleetManifest } from '../../dev/manifests/fleet-manifest.js';
import { FLEET_LABEL, idOf } from '../../model/game-server.js';
import { defaultDevCertsDir, DEV_CLIENT } from '../../app/parts/dev-certificates.js';
import { DEFAULT_PORT } from '../../app/settings/server-settings.js';

const IS_WINDOWS = process.platform === 'win32';
const MOST_FLEET_LINES = 6;

/** Double quotes are the only ones that cmd and PowerShell share. */
function shellWord(word: string): string {
  if (IS_WINDOWS) return /^[\w:.\\/-]+$/.test(word) ? word : `"${word}"`;
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`;
}
const commandLine = (...words: string[]): string => `  ${words.map(shellWord).join(' ')}`;

/** Plain "usher" only if another shell would find this very program; npm's additions to PATH do not count. */
function ownCommand(): string[] {
  const main = fileURLToPath(new URL('../main.js', import.meta.url));
  const dirs = (process.env.PATH ?? '').split(path.delimiter).filter((dir) => !dir.includes('node_modules'));
  const onPath = dirs.map((dir) => path.join(dir, 'usher')).find(existsSync);
  if (onPath && realpathSync(onPath) === realpathSync(main)) return ['usher'];
  return ['node', process.argv[1] === path.resolve('usher') ? 'usher' : main];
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
  const more = fleets.length - MOST_FLEET_LINES;
  const fleetLines = [
    ...fleets.slice(0, MOST_FLEET_LINES).map(describeFleet),
    ...(more > 0 ? [`and ${more} more Fleets`] : []),
  ];
  return [
    ...(attached && !isRun ? [] : [...fleetLines, ...(servers.length > 0 ? [`GameServers: ${servers.length}`] : [])]),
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
  const file = (name: string) => path.join(clientDir, name);
  const calls: string[] = [];
  if (ports.grpc !== undefined) {
    const isUsualDir =
      clientDir === path.resolve(defaultDevCertsDir(), 'clients', DEV_CLIENT) && !process.env.XDG_STATE_HOME;
    const flags = [
      ...(at(ports.grpc) === `127.0.0.1:${DEFAULT_PORT}` ? [] : ['--address', at(ports.grpc)]),
      ...(settings.DISABLE_TLS ? ['--plaintext'] : isUsualDir && host === '127.0.0.1' ? [] : ['--tls-dir', clientDir]),
      ...(namespace && namespace !== 'default' ? ['--namespace', namespace] : []),
      ...(fleetName ? ['--fleet', fleetName] : []),
    ];
    calls.push(commandLine(...ownCommand(), 'allocate', ...flags));
  }
  // Windows' own curl cannot load a key in PEM, and its two shells quote JSON differently.
  if (ports.http !== undefined && !IS_WINDOWS) {
    // curl takes what follows a colon in --cert for a password.
    const cert = file('tls.crt').replace(/[:\\]/g, '\\$&');
    const own = settings.DISABLE_MTLS ? [] : ['--cert', cert, '--key', file('tls.key')];
    const url = `${settings.DISABLE_TLS ? 'http' : 'https'}://${at(ports.http)}/gameserverallocation`;
    calls.push(
      commandLine(
        'curl',
        '-sS',
        ...(settings.DISABLE_TLS ? [] : ['--cacert', file('ca.crt'), ...own]),
        '-d',
        body,
        url,
      ),
    );
  }

  return [
    `Usher is serving an in-memory fleet on ${[...new Set([ports.grpc, ports.http])].flatMap((port) => (port ? [at(port)] : [])).join(' and ')}.`,
    ...describeFleets(facts),
    ...(ports.metrics === undefined ? [] : [`  Metrics: http://${at(ports.metrics)}/metrics`]),
    ...(settings.DISABLE_TLS ? [] : [`  Client certificate: ${clientDir}`]),
    ...(kubeconfig ? [`  Kubeconfig: ${kubeconfig}`] : []),
    ...(calls.length > 0 ? ['', 'Allocate a server from another terminal:', ...calls] : []),
    '',
  ].join('\n');
}
