import type { ClientOptions, ErrorCode, UsherClient } from '../remote/index.js';

export interface TestUsherOptions {
  /** Files or folders with Fleet, FleetAutoscaler, GameServer and Node manifests. Without any, there are no servers until you add some. */
  fleet?: string | readonly string[] | undefined;
  /** Whether those Fleets replace a server that is taken. The default is false, so that a test can sell them out. */
  refill?: boolean | undefined;
  clusterName?: string | undefined;
  /** As CLUSTER_REGION and CLUSTER_PRIORITY, for a client with the addresses of several. */
  region?: string | undefined;
  priority?: number | undefined;
  /** How long an empty server is watched before it ends. The default is 0, where a cluster has two minutes. */
  quietTimeMs?: number | undefined;
}

/** Every field is optional. */
export interface ServerSeed {
  name?: string;
  /** "default" if unset. */
  namespace?: string;
  /** Sets the label agones.dev/fleet. */
  fleet?: string;
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  /** "Ready" if unset. */
  state?: string;
  nodeName?: string;
  address?: string;
  /** By name. There is one, named "default", if unset. */
  ports?: Record<string, number>;
  counters?: Record<string, { count?: number | bigint; capacity?: number | bigint }>;
  lists?: Record<string, { values?: readonly string[]; capacity?: number }>;
}

export interface NodeSeed {
  name: string;
  labels?: Record<string, string>;
  ready?: boolean;
  cordoned?: boolean;
}

/** A server as it is now. One that has ended keeps its last state. */
export interface ServerSnapshot {
  name: string;
  namespace: string;
  state: string;
  nodeName: string;
  address: string;
  ports: Record<string, number>;
  labels: Record<string, string>;
  annotations: Record<string, string>;
  counters: Record<string, { count: number; capacity: number }>;
  lists: Record<string, { values: string[]; capacity: number }>;
}

/** Does to one server what its game would, at once and by the SDK's rules. A call that the SDK would refuse throws. */
export interface TestGame {
  readonly name: string;
  readonly server: ServerSnapshot;
  ready(): void;
  /** As in the SDK, the key gets the prefix agones.dev/sdk-. */
  setLabel(key: string, value: string): void;
  setAnnotation(key: string, value: string): void;
  incrementCounter(name: string, amount?: number): void;
  decrementCounter(name: string, amount?: number): void;
  appendListValue(name: string, value: string): void;
  deleteListValue(name: string, value: string): void;
  shutdown(): void;
  /** Makes the server Unhealthy. */
  crash(): void;
  /** Resolves once the server is Allocated, and rejects if it ends first. */
  untilAllocated(): Promise<ServerSnapshot>;
  /** Serves the SDK for this server. Resolves to the variables that lead a real game there. */
  serveSdk(): Promise<Record<string, string>>;
}

/** A server's name, or anything that has it, such as an allocation. */
export type ServerName = string | { readonly gameServerName: string };

/** The client's method that a fault waits for. Without one, it takes the next call of any kind. */
export type CallName =
  'allocate' | 'getGrant' | 'confirm' | 'release' | 'closeServers' | 'listServers' | 'dryRun' | 'capacity';

export interface TestUsher {
  /** Connected. It does not retry, so that every fault reaches the code under test. */
  readonly client: UsherClient;
  /** host:port, for gRPC and REST in plaintext. */
  readonly address: string;
  /** The documents and fields of `fleet` that have no effect. */
  readonly skipped: readonly string[];
  /** A further client, which retries as in production unless told otherwise. It is closed by `stop`. */
  connect(options?: Partial<ClientOptions>): UsherClient;

  addServer(seed?: ServerSeed): TestGame;
  addServers(count: number, seed?: Omit<ServerSeed, 'name'>): TestGame[];
  /** Adds a Node, or changes the given fields of the one of that name. */
  setNode(seed: NodeSeed): void;
  /** The servers that exist, in one state or in all. */
  servers(state?: string): ServerSnapshot[];
  /** The namespace is needed only if several have a server of that name. */
  game(server: ServerName, namespace?: string): TestGame;
  /** The game shuts down, which frees the keys of its grants. */
  endMatch(server: ServerName, namespace?: string): void;
  /** Lets pending grants lapse now, without waiting for their deadline: an idempotency key's, or all of one game's. */
  lapse(keyOrGame: string | TestGame): void;

  /** The call is refused before anything is done. The code is UNAVAILABLE if unset. */
  failNext(fault?: { call?: CallName; code?: ErrorCode; message?: string }): void;
  /** The call waits this long before it is served. */
  delayNext(ms: number, fault?: { call?: CallName }): void;
  /** The call is carried out, and its caller gets UNAVAILABLE with `outcomeUnknown`. */
  loseNextReply(fault?: { call?: CallName }): void;

  /** Back to how it started: no added server or Node, no grant and no waiting fault. Calls under way get ABORTED. */
  reset(): void;
  stop(): Promise<void>;
}
