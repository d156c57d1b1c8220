import { existsSync, realpathSync } from 'node:fs';
import { isIPv6 } from 'node:net';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { FLEET_LABEL } from '../allocation/game-server.js';
import type { Manifests } from '../memory/manifests.js';
import type { ApiSettings } from './server-settings.js';
import type { RunningServer } from './start-server.js';

const shellWord = (word: string): string =>
  /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`;
const commandLine = (...words: string[]): string => `  ${words.map(shellWord).join(' ')}`;

/** Plain "usher" only if another shell would find this very program; npm's additions to PATH do not count. */
function ownCommand(): string {
  const main = fileURLToPath(new URL('main.js', import.meta.url));
  const dirs = (process.env.PATH ?? '').split(path.delimiter).filter((dir) => !dir.includes('node_modules'));
  const onPath = dirs.map((dir) => path.join(dir, 'usher')).find(existsSync);
  return onPath && realpathSync(onPath) === realpathSync(main) ? 'usher' : path.resolve(main, '../../usher');
}

export interface Banner {
  readonly settings: ApiSettings;
  readonly host: string;
  readonly ports: RunningServer['ports'];
  readonly clientDir: string;
  readonly manifests: Manifests;
}

/** What `usher dev` serves, and commands that call it. */
export function devBanner({ settings, host, ports, clientDir, manifests }: Banner): string {
  const { fleets, servers, skipped } = manifests;
  const at = (port: number) => `${isIPv6(host) ? `[${host}]` : host}:${port}`;
  const fleet = fleets.find(({ replicas }) => replicas > 0)?.template;
  const namespace = (fleet ?? servers.find(({ server }) => server.state === 'Ready') ?? servers[0])?.server.namespace;
  const fleetName = fleet?.server.labels.get(FLEET_LABEL);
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

  return [
    `Usher is serving an in-memory fleet on ${[...new Set([ports.grpc, ports.http])].flatMap((port) => (port ? [at(port)] : [])).join(' and ')}.`,
    ...fleets.map(
      ({ template: { server }, replicas }) => `  Fleet ${server.namespace}/${server.name}: ${replicas} Ready`,
    ),
    ...(servers.length > 0 ? [`  GameServers: ${servers.length}`] : []),
    ...(skipped.length > 0 ? [`  Not used: ${skipped.join(', ')}`] : []),
    ...(ports.metrics === undefined ? [] : [`  Metrics: http://${at(ports.metrics)}/metrics`]),
    '',
    'Allocate a server with any of these:',
    ...calls.flatMap((call) => ['', call]),
    '',
  ].join('\n');
}
