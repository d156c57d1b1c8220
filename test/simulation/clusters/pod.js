// One replica on the simulated network: the real allocator, handlers and gRPC encoding, on a store that is late.
import { Metadata } from '@grpc/grpc-js';
import { serveGrpc } from '../../../dist/api/grpc.js';
import { Api } from '../../../dist/api/handlers.js';
import { startAllocator } from '../../../dist/app/parts/allocator.js';
import { digest } from '../../../dist/base/hash.js';
import { MultiClusterAllocator } from '../../../dist/clusters/multi-cluster-allocator.js';
import { OwnCluster } from '../../../dist/clusters/own-cluster.js';
import { Connections } from '../../../dist/clusters/policies/connections.js';
import { Peer } from '../../../dist/clusters/policies/peer.js';
import { PolicyScope } from '../../../dist/clusters/policies/policy-scope.js';
import { PolicyCluster } from '../../../dist/clusters/policies/policy-cluster.js';
import { QUIET } from '../../support/in-memory.js';
import { createPki } from '../../support/pki.js';
import { FaultyStore } from '../faulty-store.js';

const PEER = 'usher-peer';
export const DNS = ['127.0.0.1:9'];
const peerRule = { name: PEER, isFromPeerCa: () => true };
const nothing = () => {};
const SILENT = new Proxy({}, { get: () => nothing });
const NO_METRICS = { counter: () => nothing, gauge: nothing };
const LINK = { faults: {}, roundTripMs: 10, lagMs: 200 };
const tls = { ca: createPki().ca.cert };

const identityOf = (from) => ({
  commonName: from.startsWith('pod-') ? PEER : 'matchmaker',
  altNames: [],
  fingerprint: '',
});

/** As grpc-js reads a failed call's trailers. */
const errorOf = ({ 'grpc-status': code, 'grpc-message': message, ...others }) => ({
  code,
  details: decodeURI(message),
  metadata: Metadata.fromHttp2Headers(others),
});

export class Pod {
  isListening = true;
  health = 'NOT_SERVING';
  #handlers = new Map();
  #underWay = new Set();
  #waiting = [];
  #peers = [];

  /** `role` is "set", "alone", or the names of the clusters that its policies lead to. */
  constructor(cluster, ip, role, random) {
    Object.assign(this, { cluster, ip, name: `pod-${ip.replaceAll('.', '-')}` });
    const { name, id } = cluster;
    const settings = {
      MAX_CONCURRENT_WRITES: 64,
      SIDECAR_DELAY: 1000,
      POD_NAME: this.name,
      CLUSTER_SET: role === 'set' ? [`${this.name}.all:1`] : undefined,
      CLUSTER_SET_PEER_NAME: PEER,
      PEER_DNS_SERVERS: DNS,
      DISABLE_TLS: true,
      CLUSTER_PRIORITY: 0,
      ...cluster.settings,
    };
    this.store = new FaultyStore(cluster.plane, random, LINK, nothing);
    const parts = { settings, store: this.store, home: () => ({ name, id }), namespaces: [], hasOwnGames: true };
    this.running = startAllocator({ ...parts, multiCluster: 'off', log: SILENT, metrics: NO_METRICS }, QUIET, peerRule);
    const allocator = Array.isArray(role) ? this.#withPolicies(role) : this.running.allocator;

    const api = new Api({ ...this.running, allocator, mayCall: () => true, peerRule, record: SILENT });
    const router = { server: { addService: nothing }, unaryHandlers: this.#handlers, reflect: nothing };
    serveGrpc(router, api, { unallocatedStatus: 429 });
    this.timer = setInterval(() => this.#setHealth(this.running.unreadiness() ? 'NOT_SERVING' : 'SERVING'), 200);
  }

  /** Each Pod here has its own name for the set, so it takes its caller's word that they are in the same. */
  headersFor(from) {
    const headers = this.running.replyHeaders({ identity: identityOf(from) });
    const set = from.startsWith('pod-') ? digest(`${from}:1`, 8) : 'the set';
    return { ...headers, ...(headers['usher-cluster-set'] && { 'usher-cluster-set': set }) };
  }

  /** Resolves when its health may have changed. */
  changed() {
    return new Promise((resolve) => this.#waiting.push(resolve));
  }

  /** Resolves to undefined if the connection is lost. */
  serve(from, path, request, headers, signal) {
    const replyHeaders = this.headersFor(from);
    const exchange = {
      headers,
      replyHeaders,
      signal,
      caller: { address: from, identity: identityOf(from) },
      receivedAt: performance.now(),
      message: () => request,
      requestBytes: () => request.length,
      isOpen: () => !signal.aborted,
      onUnsent: nothing,
    };
    return new Promise((resolve) => {
      this.#underWay.add(resolve);
      const answer = (outcome) => {
        this.#underWay.delete(resolve);
        resolve({ headers: replyHeaders, ...outcome });
      };
      this.#handlers.get(path)({
        ...exchange,
        send: (bytes) => answer({ bytes }),
        fail: (trailers) => answer({ error: errorOf(trailers) }),
      });
    });
  }

  dropConnections() {
    for (const resolve of this.#underWay) resolve(undefined);
    this.isListening = false;
    this.#wake();
  }

  /** As after SIGTERM. It still answers. */
  drain() {
    clearInterval(this.timer);
    this.#setHealth('NOT_SERVING');
  }

  kill() {
    clearInterval(this.timer);
    this.dropConnections();
    for (const peer of this.#peers) peer.close();
    this.running.close();
  }

  #setHealth(health) {
    if (health === this.health) return;
    this.health = health;
    this.#wake();
  }

  #wake() {
    for (const resolve of this.#waiting.splice(0)) resolve();
  }

  #withPolicies(names) {
    const { local } = this.running;
    const connections = new Connections(DNS);
    const resolved = names.map((cluster) => {
      const policy = { name: cluster, cluster, priority: 1, weight: 1, labels: new Map(), serverNamespace: 'default' };
      if (cluster === this.cluster.name)
        return { policy, endpoints: [new OwnCluster(local, { name: cluster, label: cluster }, 'default')] };
      const peer = new Peer(policy, `${this.name}.${cluster}:1`, connections, SILENT);
      peer.configure(policy, { tls });
      this.#peers.push(peer);
      return { policy, endpoints: [new PolicyCluster(peer)] };
    });
    const policies = new PolicyScope({ policiesIn: () => resolved }, { eachMs: 10_000, totalMs: 30_000 });
    return new MultiClusterAllocator(local, { policies, home: () => ({ ...this.cluster, place: {} }) });
  }
}
