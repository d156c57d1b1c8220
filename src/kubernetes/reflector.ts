import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../allocation/errors.js';
import { isNewer } from '../allocation/game-server.js';
import type { Watcher, WatchFailure } from '../store/store.js';
import { parseExactJson } from '../input/exact-json.js';
import type { ApiClient } from './api-client.js';
import { describeReply, TransportError, type Receiver } from './api-exchange.js';
import { LineSplitter } from './line-splitter.js';
import { ListSplitter } from './list-splitter.js';
import type { KubernetesObject } from './objects.js';

/** The API server ends each watch after about this long, so a watch that outlasts it has gone silent. */
const WATCH_SECONDS = 15;
const WATCH_SPREAD_SECONDS = 5;
const SILENCE_GRACE_MS = 4000;
const WATCH_HEADERS_TIMEOUT_MS = 5000;
const LIST_TIMEOUT_MS = 65_000;
const LIST_SILENCE_MS = 20_000;
const QUIET_MS = 1000;
const FIRST_BACKOFF_MS = 50;
const LONGEST_BACKOFF_MS = 2000;
const LONGEST_REFUSED_BACKOFF_MS = 15_000;
/** A refusal that lasts this many attempts may have made the watcher drop what it knew. */
const REFUSALS_BEFORE_RELIST = 3;

export interface Source<T> {
  readonly path: string;
  /** Field and label selectors. */
  readonly query?: Readonly<Record<string, string>>;
  /** Read the first list from etcd. The watch cache is far cheaper, but may be behind. */
  readonly consistent?: boolean;
  decode(object: never): T;
}

class StatusError extends Error {
  constructor(
    readonly status: number,
    message: string,
    readonly retryInMs = 0,
  ) {
    super(message);
  }
}

interface WatchEvent {
  readonly type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK' | 'ERROR';
  readonly object: KubernetesObject & { readonly code?: number; readonly message?: string };
}

/** Lists a resource once and then watches it for good. It lists again only when the API server cannot resume. */
export class Reflector<T> {
  private readonly stopped = new AbortController();
  private exchange = new AbortController();
  private version: string | undefined;
  private mustList = true;
  private mustReadEtcd: boolean;
  private isWatching = false;
  private heardAt = 0;
  private setbacks = 0;

  constructor(
    private readonly api: ApiClient,
    private readonly source: Source<T>,
    private readonly watcher: Watcher<T>,
  ) {
    this.mustReadEtcd = source.consistent ?? false;
    void this.run();
  }

  /** Replaces the watch, unless it has just shown that it is alive. Returns whether it did. */
  reconnectIfQuiet(): boolean {
    if (!this.isWatching || performance.now() - this.heardAt < QUIET_MS) return false;
    this.isWatching = false;
    this.exchange.abort();
    return true;
  }

  stop(): void {
    this.stopped.abort();
    this.exchange.abort();
  }

  private async run(): Promise<void> {
    const { signal } = this.stopped;
    const isStopped = () => signal.aborted;
    // Whoever starts a reflector gets to finish setting up before the watcher hears anything.
    await Promise.resolve();
    while (!isStopped()) {
      const begun = performance.now();
      this.exchange = new AbortController();
      let delayMs = 0;
      try {
        if (this.mustList) await this.list();
        else {
          await this.watch();
          delayMs = this.backoff(LONGEST_BACKOFF_MS);
        }
      } catch (error) {
        if (!isStopped()) delayMs = this.recover(error, begun);
      }
      this.exchange.abort();
      if (delayMs > 0) await sleep(delayMs, undefined, { signal }).catch(() => undefined);
    }
  }

  /** Returns how long to wait. */
  private recover(error: unknown, begun: number): number {
    const cause = messageOf(error);
    const { status = 0, retryInMs = 0 } = error instanceof StatusError ? error : {};
    const isAhead = /too large resource version/i.test(cause);
    if (status === 410 || isAhead) {
      this.mustReadEtcd = isAhead || this.mustList;
      this.mustList = true;
      this.watcher.listStarted();
      return this.backoff(LONGEST_BACKOFF_MS);
    }
    const isSilent = error instanceof TransportError && this.api.answeredAt < begun;
    const kind: WatchFailure['kind'] =
      status === 403 ? 'forbidden' : status === 404 ? 'missing' : isSilent ? 'unreachable' : 'error';
    const isRefused = kind === 'forbidden' || kind === 'missing';
    if (isRefused && this.setbacks >= REFUSALS_BEFORE_RELIST) this.mustList = true;
    // One connection that fails at once is routine while API servers restart in turn.
    const isBlip = error instanceof TransportError && this.setbacks <= 1 && performance.now() - begun < QUIET_MS;
    if (!isBlip) this.watcher.failing({ kind, cause });
    return Math.max(retryInMs, this.backoff(isRefused ? LONGEST_REFUSED_BACKOFF_MS : LONGEST_BACKOFF_MS));
  }

  private backoff(longestMs: number): number {
    const setbacks = this.setbacks++;
    return setbacks === 0 ? 0 : Math.min(longestMs, FIRST_BACKOFF_MS * 2 ** (setbacks - 1)) * (1 - Math.random() / 4);
  }

  private async read(query: Record<string, string>, timeoutMs: number, receiver: Receiver): Promise<void> {
    const search = new URLSearchParams({ ...this.source.query, ...query }).toString();
    const reply = await this.api.stream(`${this.source.path}?${search}`, timeoutMs, this.exchange.signal, receiver);
    if (reply.status !== 200) throw new StatusError(reply.status, describeReply(reply), reply.retryInMs);
  }

  private async list(): Promise<void> {
    const { version, watcher, exchange } = this;
    const notOlder = version && { resourceVersion: version, resourceVersionMatch: 'NotOlderThan' };
    const splitter = new ListSplitter((json) => {
      watcher.listed(this.source.decode(parseExactJson(json) as never));
    });
    let silence: NodeJS.Timeout | undefined;
    try {
      await this.read(this.mustReadEtcd ? {} : notOlder || { resourceVersion: '0' }, LIST_TIMEOUT_MS, {
        opened() {
          silence = setTimeout(exchange.abort.bind(exchange), LIST_SILENCE_MS);
          watcher.listStarted();
        },
        push(chunk) {
          silence?.refresh();
          splitter.push(chunk);
        },
      });
    } catch (error) {
      throw exchange.signal.aborted ? new Error('the list stalled') : error;
    } finally {
      clearTimeout(silence);
    }
    const listed = (splitter.end() as KubernetesObject).metadata.resourceVersion ?? '';

    if (version && isNewer(version, listed)) {
      this.version = undefined;
      watcher.rewound();
      return;
    }
    this.version = listed;
    this.mustList = this.mustReadEtcd = false;
    watcher.listEnded(listed);
  }

  /** Resolves when the stream ends or breaks, since it can then be resumed. */
  private async watch(): Promise<void> {
    const seconds = WATCH_SECONDS + Math.floor(Math.random() * WATCH_SPREAD_SECONDS);
    const query = {
      watch: 'true',
      resourceVersion: this.version ?? '',
      allowWatchBookmarks: 'true',
      timeoutSeconds: `${seconds}`,
    };
    const lines = new LineSplitter((line) => {
      this.deliver(parseExactJson(line) as WatchEvent);
    });
    let openedAt = Infinity;
    let cutOff: NodeJS.Timeout | undefined;
    try {
      await this.read(query, WATCH_HEADERS_TIMEOUT_MS, {
        opened: () => {
          openedAt = this.heardAt = performance.now();
          cutOff = setTimeout(this.abandonSilentWatch, seconds * 1000 + SILENCE_GRACE_MS);
          this.isWatching = true;
          this.watcher.failing(undefined);
        },
        push: (chunk) => {
          this.heardAt = performance.now();
          lines.push(chunk);
        },
      });
    } catch (error) {
      if (openedAt === Infinity || !(error instanceof TransportError)) throw error;
    } finally {
      this.isWatching = false;
      clearTimeout(cutOff);
    }
    if (performance.now() - openedAt > QUIET_MS) this.setbacks = 0;
  }

  private readonly abandonSilentWatch = (): void => {
    this.api.retirePool();
    this.exchange.abort();
  };

  private deliver({ type, object }: WatchEvent): void {
    if (type === 'ERROR') throw new StatusError(object.code ?? 500, object.message ?? 'the watch failed');
    if (type !== 'BOOKMARK')
      this.watcher[type === 'DELETED' ? 'deleted' : 'changed'](this.source.decode(object as never));
    this.version = object.metadata.resourceVersion;
    this.setbacks = 0;
  }
}
