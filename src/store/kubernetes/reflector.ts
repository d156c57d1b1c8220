import split2 from 'split2';
import { messageOf } from '../../protocol/errors.js';
import { parseExactJson, type Parse } from '../../base/parsing/exact-json.js';
import { isNewer } from '../../model/game-server.js';
import { backoffMs, Sleeper, type Backoff } from '../../protocol/timing.js';
import type { Watcher, WatchFailure } from '../store.js';
import type { ApiClient } from './client/api-client.js';
import { describeReply, TransportError, type Receiver } from './client/api-exchange.js';
import { briefWatch, lastingWatch } from './client/watch-timing.js';
import { ListSplitter } from './list-splitter.js';
import { describeMissing, type KubernetesObject } from './objects.js';
import { askRevision, judgeRevision, REVISION_LAG_MS, type Reached } from './revisions.js';

const WATCH_HEADERS_TIMEOUT_MS = 5000;
const LIST_TIMEOUT_MS = 65_000;
const LIST_SILENCE_MS = 20_000;
/** As often as brief watches are renewed. */
const REVISION_EVERY_MS = 20_000;
const QUIET_MS = 1000;
const BACKOFF = { firstMs: 50, longestMs: 2000 };
const REFUSED_BACKOFF = { ...BACKOFF, longestMs: 15_000 };
/** An API server that was not restarted after a restore keeps contradicting itself, and must not be listed without pause. */
const RESTORE_BACKOFF = { firstMs: 1000, longestMs: 15_000 };
const RESTORES_FORGOTTEN_AFTER_MS = 60_000;
/** An outage this long can hide a restore, and a watch that resumes after one misses changes without a sign. */
const OUTAGE_BEFORE_RELIST_MS = 3000;
/** A refusal that lasts this many attempts may have made the watcher drop what it knew. */
const REFUSALS_BEFORE_RELIST = 3;
const NOTHING_REACHED: Reached = { version: '', at: -Infinity };

export interface Source<T> {
  readonly path: string;
  /** Field and label selectors. */
  readonly query?: Readonly<Record<string, string>>;
  /** Read the first list from etcd. The watch cache is far cheaper, but may be behind. */
  readonly consistent?: boolean;
  /**
   * The same resource in one namespace, where the store's revision is asked for with each watch, and during a lasting one.
   * A watch from a version that a restore has lost stays silent.
   */
  readonly revisionPath?: string;
  /** Watch for minutes at a time, over a connection that is kept and pinged, and list again if it breaks. For few objects. */
  readonly isLasting?: boolean;
  /** Reads an item or an event, in place of `parseExactJson`. */
  readonly parse?: Parse;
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

/** Lists a resource once and then watches it for good. It lists again only if it cannot safely resume. */
export class Reflector<T> {
  private readonly sleeper = new Sleeper();
  private readonly parse: Parse;
  private isStopped = false;
  private exchange = new AbortController();
  private version: string | undefined;
  private mustList = true;
  private mustReadEtcd: boolean;
  private isWatching = false;
  private hasWatched = false;
  private hasAskedForRevision = false;
  private heardAt = 0;
  /** The last watch was given up for its silence, and no other has opened yet. */
  private wasQuiet = false;
  private setbacks = 0;
  private outageSince: number | undefined;
  /** The newest version that the watch or a reply has shown. */
  private reached = NOTHING_REACHED;
  /** The same, as it was when a list first came back older. */
  private listMustReach: Reached | undefined;
  private restores = { count: 0, at: -Infinity };

  constructor(
    private readonly api: ApiClient,
    private readonly source: Source<T>,
    private readonly watcher: Watcher<T>,
  ) {
    this.parse = source.parse ?? parseExactJson;
    this.mustReadEtcd = source.consistent ?? false;
    api.restoreListeners.add(this.rewind);
    void this.run();
  }

  /** Until the first watch is open, and the request for the revision has left a connection in the pool. */
  get isStarting(): boolean {
    return !this.hasWatched || (this.source.revisionPath !== undefined && !this.hasAskedForRevision);
  }

  /** Replaces the watch, unless it has just shown that it is alive. */
  reconnectIfQuiet(): void {
    if (!this.isWatching || performance.now() - this.heardAt < QUIET_MS) return;
    this.isWatching = false;
    this.wasQuiet = true;
    this.exchange.abort();
  }

  noteVersion(version: string): void {
    if (isNewer(version, this.reached.version)) this.reached = { version, at: performance.now() };
  }

  stop(): void {
    this.isStopped = true;
    this.api.restoreListeners.delete(this.rewind);
    this.exchange.abort();
    this.sleeper.wake();
  }

  private readonly rewind = (): void => {
    const isRepeat = performance.now() - this.restores.at < RESTORES_FORGOTTEN_AFTER_MS;
    this.restores = { count: isRepeat ? this.restores.count + 1 : 0, at: performance.now() };
    this.version = this.listMustReach = undefined;
    this.reached = NOTHING_REACHED;
    this.mustList = this.mustReadEtcd = true;
    this.exchange.abort();
    this.sleeper.wake();
    this.watcher.rewound();
  };

  private async run(): Promise<void> {
    // Whoever starts a reflector gets to finish setting up before the watcher hears anything.
    await Promise.resolve();
    while (!this.isStopped) {
      const { restores } = this;
      const begun = performance.now();
      const isInterrupted = () => this.isStopped || this.restores !== restores;
      this.exchange = new AbortController();
      void this.checkRevision();
      let delayMs = 0;
      try {
        if (this.mustList) delayMs = await this.list();
        else {
          await this.watch();
          delayMs = this.backoff(BACKOFF);
        }
      } catch (error) {
        if (!isInterrupted()) delayMs = this.recover(error, begun);
      }
      this.exchange.abort();
      if (isInterrupted()) delayMs = this.pauseAfterInterruptionMs;
      if (delayMs > 0) await this.sleeper.sleep(delayMs);
    }
  }

  private get pauseAfterInterruptionMs(): number {
    const { count } = this.restores;
    return this.isStopped || count === 0 ? 0 : backoffMs(count - 1, RESTORE_BACKOFF);
  }

  private async checkRevision(): Promise<void> {
    const { reached, restores, source } = this;
    if (this.version === undefined || source.revisionPath === undefined) return;
    for (let verdict = 'unsure'; verdict === 'unsure';) {
      const askedAt = performance.now();
      const revision = await askRevision(this.api, source.revisionPath);
      this.hasAskedForRevision = true;
      if (!revision || restores !== this.restores || this.isStopped) return;
      verdict = judgeRevision(revision, askedAt, reached);
      if (verdict === 'restored') this.api.noteRestore();
      if (verdict === 'unsure') await this.sleeper.sleep(reached.at + REVISION_LAG_MS - performance.now());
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
      return this.backoff(BACKOFF);
    }
    const isSilent = error instanceof TransportError && this.api.answeredAt < begun;
    const kind: WatchFailure['kind'] =
      status === 403 ? 'forbidden' : status === 404 ? 'missing' : isSilent ? 'unreachable' : 'error';
    const isRefused = kind === 'forbidden' || kind === 'missing';
    if (status !== 429) this.outageSince ??= begun;
    if (isRefused && this.setbacks >= REFUSALS_BEFORE_RELIST) this.mustList = true;
    // One connection that fails at once is routine while API servers restart in turn.
    const isBlip = error instanceof TransportError && this.setbacks <= 1 && performance.now() - begun < QUIET_MS;
    if (!isBlip && this.wasQuiet) this.watcher.silentFor?.(performance.now() - this.heardAt);
    if (!isBlip)
      this.watcher.failing({ kind, cause: kind === 'missing' ? describeMissing(this.source.path, cause) : cause });
    return Math.max(retryInMs, this.backoff(isRefused ? REFUSED_BACKOFF : BACKOFF));
  }

  private backoff(backoff: Backoff): number {
    const setbacks = this.setbacks++;
    return setbacks === 0 ? 0 : backoffMs(setbacks - 1, backoff);
  }

  private async read(query: Record<string, string>, timeoutMs: number, receiver: Receiver): Promise<void> {
    const { signal } = this.exchange;
    const search = new URLSearchParams({ ...this.source.query, ...query }).toString();
    const reply = await this.api.stream(`${this.source.path}?${search}`, timeoutMs, signal, {
      ...receiver,
      push(chunk) {
        if (!signal.aborted) receiver.push(chunk);
      },
    });
    if (reply.status !== 200) throw new StatusError(reply.status, describeReply(reply), reply.retryInMs);
  }

  /** Returns how long to wait. */
  private async list(): Promise<number> {
    const { version, watcher, exchange } = this;
    const askedAt = performance.now();
    const mustReach = this.listMustReach ?? { version: version ?? '', at: this.reached.at };
    const notOlder = version && { resourceVersion: version, resourceVersionMatch: 'NotOlderThan' };
    const splitter = new ListSplitter((json) => {
      watcher.listed(this.source.decode(this.parse(json) as never));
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

    if (exchange.signal.aborted) return 0;
    const verdict = judgeRevision(listed, askedAt, mustReach);
    this.listMustReach = verdict === 'unsure' ? mustReach : undefined;
    if (verdict === 'restored') this.api.noteRestore();
    if (verdict !== 'current') return mustReach.at + REVISION_LAG_MS - performance.now();
    this.version = listed;
    this.noteVersion(listed);
    this.outageSince = undefined;
    this.mustList = this.mustReadEtcd = false;
    watcher.listEnded(listed);
    return 0;
  }

  /** Resolves when the stream ends or breaks, since it can then be resumed. */
  private async watch(): Promise<void> {
    const isLasting = this.source.isLasting === true && this.api.canPing;
    const { seconds, silenceMs } = isLasting ? lastingWatch() : briefWatch();
    const query = {
      watch: 'true',
      resourceVersion: this.version ?? '',
      allowWatchBookmarks: 'true',
      timeoutSeconds: `${seconds}`,
    };
    const lines = split2('\n', (line) => {
      if (line !== '') this.deliver(this.parse(line) as WatchEvent);
    }).on('error', () => undefined);
    let openedAt = Infinity;
    let cutOff: NodeJS.Timeout | undefined;
    const alive = isLasting ? () => void cutOff?.refresh() : undefined;
    const checks =
      isLasting && this.source.revisionPath
        ? setInterval(() => void this.checkRevision(), REVISION_EVERY_MS)
        : undefined;
    try {
      await this.read(query, WATCH_HEADERS_TIMEOUT_MS, {
        opened: () => {
          openedAt = this.heardAt = performance.now();
          this.mustList = openedAt - (this.outageSince ?? openedAt) > OUTAGE_BEFORE_RELIST_MS;
          this.outageSince = undefined;
          if (this.mustList) {
            this.watcher.listStarted();
            this.exchange.abort();
          } else this.hasWatched = true;
          cutOff = setTimeout(this.abandonSilentWatch, silenceMs);
          this.isWatching = true;
          this.wasQuiet = false;
          this.watcher.failing(undefined);
        },
        push: (chunk) => {
          this.heardAt = performance.now();
          alive?.();
          lines.write(chunk);
          // Thrown at once, so that an ERROR event is not taken for the stream's orderly end.
          if (lines.errored) throw lines.errored;
        },
        pinged: alive,
      });
    } catch (error) {
      if (openedAt === Infinity || !(error instanceof TransportError)) throw error;
      // Nobody knows how long it was dead, and a restore in that time may have been overtaken by new revisions.
      if (this.source.isLasting) this.mustList = true;
    } finally {
      this.isWatching = false;
      clearTimeout(cutOff);
      clearInterval(checks);
    }
    if (performance.now() - openedAt > QUIET_MS) this.setbacks = 0;
  }

  private readonly abandonSilentWatch = (): void => {
    this.watcher.silentFor?.(performance.now() - this.heardAt);
    this.api.retirePool();
    this.exchange.abort();
  };

  private deliver({ type, object }: WatchEvent): void {
    if (type === 'ERROR') throw new StatusError(object.code ?? 500, object.message ?? 'the watch failed');
    if (type !== 'BOOKMARK')
      this.watcher[type === 'DELETED' ? 'deleted' : 'changed'](this.source.decode(object as never));
    this.version = object.metadata.resourceVersion;
    this.noteVersion(this.version ?? '');
    this.setbacks = 0;
  }
}
