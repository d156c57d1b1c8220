// Several clusters behind one name, and matchmakers whose copies of a call race.
import { UsherClient } from '../../../dist/remote/client.js';
import { encodeRequest } from '../../../dist/remote/codec/encode-request.js';
import { allocationService, decodeError, usherService } from '../../../dist/remote/codec/wire.js';
import { seatRequest, seats, seeded, server } from '../../support/fleet.js';
import { times } from '../../support/processes.js';
import { advance, resetTime } from '../clock.js';
import { SimulatedControlPlane } from '../control-plane.js';
import { sleep } from '../faulty-store.js';
import { Network } from './network.js';
import { Oracle } from './oracle.js';
import { DNS, Pod } from './pod.js';

const NAMES = ['eu', 'us', 'ap'];
const START_MS = 8000;
const BUSY_MS = 20_000;
const DNS_LAG_MS = 1000;

export class World {
  clusters = [];
  #pods = 0;
  #servers = 0;
  #traces = 0;
  #clients = [];

  /** `plan.via` says who takes a call through the clusters: "set", "policies", or "client", alone or with one of those. */
  constructor(seed, plan) {
    this.plan = { matches: 24, servers: 2, episodes: [], timeoutMs: 20_000, ...plan };
    this.random = seeded(seed);
    this.oracle = new Oracle({ isPool: plan.via !== 'policies', forwards: plan.via !== 'client' });
    // A name ends in a cluster's, or in "all".
    this.network = new Network(this.random, (name) => this.#inDns(name.split('.')[1]).map(({ ip }) => ip));
    this.network.onRequest = this.oracle.requested.bind(this.oracle);
    for (const name of NAMES) this.addCluster(name);
  }

  async run() {
    const { matches, episodes, via } = this.plan;
    const at = (action) => sleep(START_MS + this.random() * BUSY_MS).then(action);
    if (via.startsWith('client')) times(2, () => this.restartClient());
    let isDone = false;
    Promise.all([
      ...times(matches, (index) => at(() => this.#match(`match-${index}`))),
      ...times(matches / 4, () => at(() => this.addServers(this.pick(this.clusters), 1))),
      ...episodes.map((episode) => at(() => episode(this))),
    ]).then(() => (isDone = true));
    try {
      for (let second = 0; second < 600 && !isDone; second++) await advance(1000);
      if (!isDone) this.oracle.verdicts.push('calls are left unfinished');
      for (let second = 0; second < 40 && (second < 6 || this.oracle.finalCount().leaked.length > 0); second++)
        await advance(1000);
    } finally {
      for (const pod of this.network.pods.values()) pod.kill();
      // What ends with them must not run on into the next world.
      await advance(0);
      this.network.close();
      resetTime();
    }
    return this;
  }

  get client() {
    return this.pick(this.#clients.slice(-2));
  }

  pick(items) {
    return items[Math.floor(this.random() * items.length)];
  }

  addCluster(name) {
    const cluster = { name, id: `id-${name}`, plane: new SimulatedControlPlane(), pods: [], isInDns: true };
    cluster.settings = this.plan.settings?.[name];
    this.clusters.push(cluster);
    this.addServers(cluster, Math.floor(this.random() * (this.plan.servers + 1)));
    this.oracle.follow(cluster);
    times(2, () => this.addPod(cluster));
    return cluster;
  }

  addServers({ plane }, count) {
    for (const kind of times(count, () => ['whole', 'shared']).flat()) {
      const lists = { names: { values: [], capacity: 100 } };
      plane.put(server({ name: `${kind}-${++this.#servers}`, labels: { kind }, ...seats(4), lists }));
    }
  }

  addPod(cluster) {
    const { via } = this.plan;
    const role = via.endsWith('policies') ? NAMES : via.endsWith('set') ? 'set' : 'alone';
    const pod = new Pod(cluster, `10.0.0.${++this.#pods}`, role, this.random);
    this.network.pods.set(pod.ip, pod);
    setTimeout(() => cluster.pods.push(pod), DNS_LAG_MS);
    return pod;
  }

  removeFromDns(pod) {
    setTimeout(() => (pod.cluster.pods = pod.cluster.pods.filter((each) => each !== pod)), DNS_LAG_MS);
  }

  /** The newest two are in use. The one that they replace finishes its calls. */
  restartClient() {
    const client = new UsherClient({ address: `client-${this.#clients.length}.all:1`, tls: false, dnsServers: DNS });
    this.#clients.push(client);
  }

  #inDns(name) {
    return this.clusters
      .filter((each) => each.isInDns && ['all', each.name].includes(name))
      .flatMap(({ pods }) => pods);
  }

  async #match(key) {
    const kind = this.pick(['whole', 'shared']);
    const lists = { names: { addValues: [key] } };
    const request = {
      namespace: 'default',
      ...(kind === 'whole'
        ? { gameServerSelectors: [{ matchLabels: { kind } }], lists }
        : seatRequest({ lists }, { kind })),
      ...(this.plan.via === 'policies' && { multiClusterSetting: { enabled: true } }),
    };
    const copies = this.pick([[0], [0, 0], [0, 30, 60], [0, 3000], [0, 1000, 8000]]);
    const isFirst = this.random() < 0.3 && !copies.some((ms, index) => index > 0 && ms < 1000);
    const told = await Promise.all(
      copies.map(async (afterMs, index) => {
        await sleep(afterMs);
        const waitMs = this.pick([0, 0, 0, 2000]);
        return this.#allocate({ key, kind, waitMs, isFirst: isFirst && index === 0 }, request);
      }),
    );
    const [gameServerName] = told.filter(Boolean);
    if (!gameServerName) return;
    const grant = { namespace: 'default', idempotencyKey: key, multiClusterSetting: request.multiClusterSetting };
    const isNamed = this.random() < 0.5;
    const { code, allocation } = await this.#send('confirm', { ...grant, ...(isNamed && { gameServerName }) }, {});
    this.oracle.confirmed(key, { code, cluster: allocation?.cluster, server: allocation?.gameServerName }, isNamed);
  }

  /** Resolves to the server's name. It retries as gRPC does. */
  async #allocate({ isFirst, ...call }, request) {
    for (let attempt = 0; attempt < 3; attempt++) {
      const traceparent = `00-${String(++this.#traces).padStart(32, '0')}-${'1'.repeat(16)}-01`;
      const mayRetryItself = this.plan.via.startsWith('client');
      const ended = this.oracle.began({ ...call, traceparent, mayRetryItself, mayHaveRun: attempt > 0 });
      const marks = { isFirst: isFirst && attempt === 0, isRetry: attempt > 0 };
      const outcome = await this.#send('allocate', request, {
        idempotencyKey: call.key,
        waitMs: call.waitMs,
        traceparent,
        ...marks,
      });
      const { code, cluster, gameServerName, isRepeat, counters } = outcome;
      ended({ code, cluster, server: gameServerName, isRepeat, count: Number(counters?.players.count) });
      if (!code || code === 'NO_CAPACITY') return gameServerName;
      await sleep(200);
    }
    return undefined;
  }

  #send(method, request, options) {
    if (!this.plan.via.startsWith('client')) return this.#sendAsStockClient(method, request, options);
    return this.client[method](request, { ...options, timeoutMs: this.plan.timeoutMs }).catch((error) => error);
  }

  /** To any Pod that passes health checks. */
  #sendAsStockClient(method, request, { idempotencyKey, waitMs, traceparent, isFirst, isRetry }) {
    const pod = this.pick(this.#inDns('all').filter(({ health }) => health === 'SERVING'));
    const headers = {
      'idempotency-key': idempotencyKey,
      'usher-wait': `${waitMs}ms`,
      'usher-first': String(isFirst),
      'grpc-previous-rpc-attempts': String(Number(isRetry)),
      traceparent,
    };
    return method === 'allocate' ? this.call(pod, 'Allocate', request, headers) : this.call(pod, 'Confirm', request);
  }

  /** One call of a stock client. Resolves to the reply or the error. */
  call({ ip }, name, request, headers = {}, timeoutMs = this.plan.timeoutMs) {
    const { path, requestSerialize, responseDeserialize } = allocationService()[name] ?? usherService()[name];
    const bytes = requestSerialize(['Allocate', 'DryRun'].includes(name) ? encodeRequest(request) : request);
    return new Promise((resolve) => {
      let said;
      const done = (error, encoded) => {
        if (error) return resolve(decodeError(error));
        const reply = responseDeserialize(encoded);
        const cluster = said['usher-source-cluster'];
        const counters = { players: { count: reply.counters?.players.count.value } };
        const isRepeat = said['usher-repeat'] === 'true';
        resolve({ ...reply, allocation: { ...reply.allocation, cluster }, cluster, isRepeat, counters });
      };
      const message = { path, bytes, headers, deadline: Date.now() + timeoutMs };
      this.network.call('stock', ip, message, done).on('metadata', (metadata) => (said = metadata.getMap()));
    });
  }
}
