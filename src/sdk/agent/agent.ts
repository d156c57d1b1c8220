import { unavailable, UsherError } from '../../protocol/errors.js';
import { idOf } from '../../model/game-server.js';
import type { ByteBudget, Caller } from '../../net/transport/exchange.js';
import type { ApiClient } from '../../store/kubernetes/client/api-client.js';
import { EventRecorder } from '../../store/kubernetes/events.js';
import { serversPath } from '../../store/kubernetes/game-server-json.js';
import { NODES_PATH, type NodeJson } from '../../store/kubernetes/node-json.js';
import { Reflector, type Source } from '../../store/kubernetes/reflector.js';
import { Mirror, type MirrorTarget } from '../../store/mirror.js';
import { Callers, TOO_MANY_CALLS, type Sender } from './callers.js';
import { Connections } from './connections.js';
import { Game, type GameSetup } from './game.js';
import { decodeHostNode, type HostNode } from './host-node.js';
import { decodePod, type Owner, type Pod } from './pod.js';
import { Pods } from './pods.js';
import { Quotas, type Rate } from './quotas.js';
import { ServerRecord } from './record.js';
import type { AgentReport } from './report.js';
import type { SdkHost } from './sdk-host.js';
import { decodeServedServer } from './served-server.js';
import { Tokens } from './tokens.js';

const TICK_MS = 200;
/** A tick this late means that the agent was frozen, and pings may be waiting unread. */
const STALL_MS = 1000;
/** When a full node starts at once, a handshake for each game would take longer than the requests do. */
const API_CONNECTIONS = 32;

/** An owner reference can quote any uid, so the namespace and name must agree too. */
const keyOf = (server: Owner): string => `${idOf(server)}/${server.uid}`;

export interface AgentSetup {
  readonly api: ApiClient;
  readonly nodeName: string;
  readonly isStandalone: boolean;
  readonly rate: Rate;
  readonly restartGraceMs: number;
  readonly report: AgentReport;
}

/** Follows one node's Pods and GameServers with three watches, and keeps a Game for each pair. */
export class Agent implements SdkHost {
  readonly connections: Connections;
  private readonly quotas: Quotas;
  private readonly pods: Pods;
  private readonly callers: Callers;
  /** By the Pod's uid. */
  private readonly games = new Map<string, Game>();
  /** By `keyOf`. */
  private readonly records = new Map<string, ServerRecord>();
  private readonly watches: {
    resource: string;
    mirror: Pick<Mirror<never>, 'hasSettled' | 'refusal' | 'failure'>;
    stop(): void;
  }[] = [];
  private readonly serverWatch: Pick<Reflector<never>, 'noteVersion'>;
  private readonly gameSetup: GameSetup;
  private readonly ticker = setInterval(this.tick.bind(this), TICK_MS);
  private hostNode: HostNode | undefined;
  private tickedAt = performance.now();
  private servingSince = Infinity;

  constructor(private readonly setup: AgentSetup) {
    const { api, nodeName, isStandalone, rate } = setup;
    const pods = (this.pods = new Pods(api));
    api.mostConnections = API_CONNECTIONS;
    this.connections = new Connections(pods);
    this.quotas = new Quotas(rate);
    this.callers = new Callers(pods, new Tokens(api, pods), this.quotas);
    const reconnectBy = () => Math.min(this.servingSince, performance.now()) + setup.restartGraceMs;
    this.gameSetup = { ...setup, events: new EventRecorder(api, 'usher-agent'), node: this.node, reconnectBy };
    pods.onGone.add(({ uid }) => {
      this.games.get(uid)?.cutStreams('the Pod is gone');
      this.games.delete(uid);
    });

    const onNode = (field: string) => ({ query: { fieldSelector: `${field}=${nodeName}` }, consistent: true });
    this.follow(
      {
        path: '/api/v1/pods',
        decode: decodePod,
        revisionPath: '/api/v1/namespaces/default/pods',
        ...onNode('spec.nodeName'),
      },
      { resource: 'pods', idOf: ({ uid }) => uid, set: pods.set.bind(pods) },
    );
    this.serverWatch = this.follow(
      {
        path: serversPath(''),
        decode: decodeServedServer,
        revisionPath: serversPath('default'),
        ...onNode('status.nodeName'),
      },
      {
        resource: 'gameservers',
        idOf: keyOf,
        set: (key, server) => {
          const record = server ? this.recordOf(server) : this.records.get(key);
          record?.watch(server);
        },
        relisted: (revision) => {
          for (const record of this.records.values()) record.relisted(revision);
        },
        rewound: () => {
          for (const record of this.records.values()) record.rewound();
        },
      },
    );
    this.follow(
      { path: NODES_PATH, decode: (json: NodeJson) => decodeHostNode(json, isStandalone), ...onNode('metadata.name') },
      { resource: 'nodes', idOf: ({ name }) => name, set: (_name, node) => (this.hostNode = node) },
    );
  }

  /** An outage is no reason: games have no other agent, and their pings and reads need no API server. */
  get unreadiness(): string | undefined {
    const lacking = this.watches.find(({ mirror }) => !mirror.hasSettled || mirror.refusal);
    if (!lacking) return this.hostNode ? undefined : `there is no Node ${this.setup.nodeName}; check NODE_NAME`;
    const { failure } = lacking.mirror;
    return failure
      ? `cannot watch ${lacking.resource}: ${failure.cause}`
      : `${lacking.resource} are still being loaded`;
  }

  get gauges(): { games: number; failingWatches: number } {
    return {
      games: [...this.games.values()].filter(({ usesAgent }) => usesAgent).length,
      failingWatches: this.watches.filter(({ mirror }) => mirror.failure).length,
    };
  }

  readonly node = (): HostNode => {
    if (this.hostNode) return this.hostNode;
    throw unavailable(`there is no Node ${this.setup.nodeName}`);
  };

  budgetOf(caller: Caller, headers: Sender['headers']): ByteBudget {
    return this.quotas.budgetOf(caller.address, this.callers.presumedUid({ caller, headers }));
  }

  async admit(sender: Sender, kind: 'call' | 'ping'): Promise<Game> {
    const pod = await this.callers.identify(sender, kind === 'ping');
    const game = this.pods.get(pod.uid) && this.gameOf(pod);
    if (!game) throw new UsherError('PERMISSION_DENIED', `Pod ${idOf(pod)} is not a live Pod that one GameServer owns`);
    this.connections.use(sender.caller, pod.uid);
    game.healthCheck.heard(performance.now());
    if (!game.buckets[kind].take()) throw TOO_MANY_CALLS;
    return game;
  }

  /** Judges nobody from now on, and resolves when every accepted edit has been written. */
  async finish(): Promise<void> {
    clearInterval(this.ticker);
    for (const game of this.games.values()) game.cutStreams('the agent is stopping');
    await Promise.all([...this.games.values()].map(({ editor }) => editor.idle));
  }

  close(): void {
    clearInterval(this.ticker);
    for (const watch of this.watches) watch.stop();
    this.setup.api.close();
  }

  private follow<T>(source: Source<T>, target: Omit<MirrorTarget<T>, 'report'>): Reflector<T> {
    const mirror = new Mirror({ ...target, report: this.setup.report });
    const reflector = new Reflector(this.setup.api, { ...source, isLasting: true }, mirror);
    this.watches.push({ resource: target.resource, mirror, stop: reflector.stop.bind(reflector) });
    return reflector;
  }

  private recordOf({ namespace, name, uid }: Owner): ServerRecord {
    const owner = { namespace, name, uid };
    const record = this.records.get(keyOf(owner)) ?? new ServerRecord(owner, this.setup.api, this.serverWatch);
    this.records.set(keyOf(owner), record);
    return record;
  }

  private gameOf(pod: Pod): Game | undefined {
    if (!pod.owner) return undefined;
    const record = this.recordOf(pod.owner);
    const known = this.games.get(pod.uid);
    const game = known?.record === record ? known : new Game(pod, record, this.gameSetup);
    this.games.set(pod.uid, game);
    game.pod = pod;
    return game;
  }

  private tick(): void {
    const now = performance.now();
    const hasStalled = now - this.tickedAt > STALL_MS;
    this.tickedAt = now;
    if (this.unreadiness !== undefined) {
      for (const { healthCheck } of this.games.values()) healthCheck.excuse(now);
      return;
    }
    this.servingSince = Math.min(this.servingSince, now);
    const games = this.pods.all().flatMap((pod) => this.gameOf(pod) ?? []);
    for (const game of games) {
      if (hasStalled) game.healthCheck.excuse(now);
      game.tick(now);
    }
    const inUse = new Set(games.map(({ record }) => record));
    for (const [key, record] of this.records) if (!record.isWatched && !inUse.has(record)) this.records.delete(key);
    this.quotas.sweep();
  }
}
