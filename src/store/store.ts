import type { UsherError } from '../protocol/errors.js';
import type { Fleet, ServerSet } from '../model/fleet.js';
import type { ClusterNode, GameServer } from '../model/game-server.js';

export interface WatchFailure {
  /** "unreachable": nothing answers. "forbidden" and "missing": the resource may not be read, or does not exist. */
  readonly kind: 'unreachable' | 'forbidden' | 'missing' | 'error';
  readonly cause: string;
}

/**
 * Receives one list, then every later change in the order in which the store made them.
 * If that order is ever broken, a new list comes first. A list that fails part-way starts again.
 */
export interface Watcher<T> {
  listStarted(): void;
  listed(item: T): void;
  listEnded(version: string): void;
  changed(item: T): void;
  deleted(item: T): void;
  /** The store was restored from a backup, so versions seen so far mean nothing. A list follows. */
  rewound(): void;
  /** The watch turned out to be dead, and had said nothing for this long. `failing` tells when it works again. */
  silentFor?(ms: number): void;
  /** Undefined once the watch works again. */
  failing(failure: WatchFailure | undefined): void;
}

/** What a watcher tells logs and metrics. */
export interface WatchReport {
  listed(resource: string): void;
  watchFailing(resource: string, failure: WatchFailure | undefined): void;
}

export type WriteOutcome<T = GameServer> =
  | { readonly kind: 'written'; readonly stored: T }
  /** The object has a newer version. */
  | { readonly kind: 'conflict' }
  | { readonly kind: 'gone' }
  | { readonly kind: 'rejected'; readonly error: UsherError }
  /** The store asked for a pause, and stored nothing. */
  | { readonly kind: 'throttled'; readonly retryInMs: number }
  /** Nothing left this process. Without a cause, `isWanted` stopped it. */
  | { readonly kind: 'unsent'; readonly cause?: string }
  /** It may have been stored, or may be yet. */
  | { readonly kind: 'unknown'; readonly cause: string };

export type ReadOutcome =
  { readonly kind: 'found'; readonly stored: GameServer } | { readonly kind: 'gone' } | { readonly kind: 'failed' };

export interface WriteOptions {
  readonly timeoutMs: number;
  /** Asked at the last moment before sending. */
  readonly isWanted: () => boolean;
}

export interface ServerEvent {
  readonly type: 'Normal' | 'Warning';
  readonly reason: string;
  readonly message: string;
  /** It is not dropped for the rate limit. Its sender keeps to a pace of its own. */
  readonly isOwed?: boolean;
}

/** A kubelet's sign of life. */
export interface NodeLease {
  readonly nodeName: string;
  /** By the Node's own clock, so only a change in it means anything. */
  readonly renewal: string;
  readonly renewedEveryMs: number;
}

export interface Store {
  /** Why calls should not come yet, if so. */
  readonly unreadiness?: string | undefined;
  /** An empty namespace means all. */
  watchServers(namespace: string, watcher: Watcher<GameServer>): void;
  watchNodes(watcher: Watcher<ClusterNode>): void;
  watchLeases(watcher: Watcher<NodeLease>): void;
  watchFleets(namespace: string, fleets: Watcher<Fleet>, sets: Watcher<ServerSet>): void;
  /** The time by the store's own clock, in milliseconds since the epoch. */
  now(): number;
  /** Stores what differs between the two, only if `before` is still the current version. Never throws. */
  write(before: GameServer, after: GameServer, options: WriteOptions): Promise<WriteOutcome>;
  /** The server's current version, however far behind the watch is. Never throws. */
  read(server: Pick<GameServer, 'namespace' | 'name'>): Promise<ReadOutcome>;
  /** Best effort, and never waits. */
  recordEvent(server: GameServer, event: ServerEvent): void;
  /** A change that must exist has not arrived: replace any connection that has gone quiet. */
  reconnect(): void;
  /** A reply has shown that the store went back in time. Every watcher is told at once, and gets a new list. */
  noteRestore(): void;
  close(): void;
}
