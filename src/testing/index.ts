// The testing kit: Usher inside a test's own process.
import { pino } from 'pino';
import { startInMemory } from '../app/parts/in-memory.js';
import { API_SETTINGS } from '../app/settings/server-settings.js';
import { readSettings } from '../app/settings/settings.js';
import { Field } from '../base/parsing/field.js';
import { Teardown } from '../base/teardown.js';
import { loadManifests, readManifests } from '../dev/manifests/manifests.js';
import { UsherClient, type ClientOptions } from '../remote/index.js';
import { Faults } from './faults.js';
import { TestCluster } from './test-cluster.js';
import type { TestUsher, TestUsherOptions } from './types.js';

export type * from './types.js';

const MANIFEST_SETUP = { standInReplicas: 10 };
const SETTINGS = {
  BIND_ADDRESS: '127.0.0.1',
  GRPC_PORT: '0',
  HTTP_PORT: '0',
  METRICS_PORT: '-1',
  DISABLE_TLS: 'true',
  SHUTDOWN_TIMEOUT: '100ms',
  // The kit's games write at once.
  SIDECAR_DELAY: '0s',
};

/** Starts the real allocator on an in-memory fleet, on a free loopback port. It reads no environment variable. */
export async function startUsher(options: TestUsherOptions = {}): Promise<TestUsher> {
  const given = new Field(options, 'json', 'options').only([
    'fleet',
    'refill',
    'clusterName',
    'region',
    'priority',
    'quietTimeMs',
  ]);
  const quietMs = given.get('quietTimeMs').natural();
  const { fleet, refill = false, clusterName, region, priority } = options;
  const manifests =
    fleet === undefined ? readManifests([], MANIFEST_SETUP) : loadManifests([fleet].flat(), MANIFEST_SETUP);
  const settings = readSettings(API_SETTINGS, () => undefined, {
    ...SETTINGS,
    CLUSTER_NAME: clusterName,
    CLUSTER_REGION: region,
    CLUSTER_PRIORITY: priority?.toString(),
    QUIET_TIME: `${quietMs}ms`,
  });
  const cluster = new TestCluster(manifests, refill, quietMs === 0n);
  const faults = new Faults();
  const teardown = new Teardown();
  const server = await startInMemory(cluster.memory, {
    settings: { ...settings, TLS_DIR: '', CLIENT_CA_DIR: '' },
    log: pino({ enabled: false }, { write: () => undefined }),
    intercept: faults.intercept,
  });
  teardown.add(server.stop.bind(server));
  teardown.add(cluster.clear.bind(cluster));

  const address = `127.0.0.1:${server.ports.grpc ?? 0}`;
  function connect(more: Partial<ClientOptions> = {}): UsherClient {
    const client = new UsherClient({ address, tls: false, ...more });
    teardown.add(client.close.bind(client));
    return client;
  }
  const client = connect({ maxAttempts: 1 });
  await client.capacity();

  const { addServer, addServers, setNode, servers, game, endMatch, lapse } = cluster;
  const { failNext, delayNext, loseNextReply } = faults;
  return {
    client,
    address,
    skipped: manifests.skipped,
    connect,
    addServer,
    addServers,
    setNode,
    servers,
    game,
    endMatch,
    lapse,
    failNext,
    delayNext,
    loseNextReply,
    reset() {
      faults.clear();
      cluster.reset();
    },
    stop() {
      // A client that is closing waits for its calls.
      faults.clear();
      return teardown.stop();
    },
  };
}
