import type { IncomingMessage } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../allocation/errors.js';
import { isNewer } from '../allocation/game-server.js';
import type { Watcher, WatchFailure } from '../allocator/store.js';
import { parseExactJson } from '../input/exact-json.js';
import { describeReply, readText, retryAfterMs, TransportError, type ApiClient } from './api-client.js';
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

  private async open(query: Record<string, string>, timeoutMs: number): Promise<IncomingMessage> {
    const search = new URLSearchParams({ ...this.source.query, ...query }).toString();
    const response = await this.api.stream(`${this.source.path}?${search}`, timeoutMs, this.exchange.signal);
    const status = response.statusCode ?? 0;
    if (status === 200) return response;
    response.setTimeout(timeoutMs, () => response.destroy(new Error('the reply stalled')));
    throw new StatusError(status, describeReply({ status, text: await readText(response) }), retryAfterMs(response));
  }

  private async list(): Promise<void> {
    const { version, watcher } = this;
    const notOlder = version && { resourceVersion: version, resourceVersionMatch: 'NotOlderThan' };
    const response = await this.open(this.mustReadEtcd ? {} : notOlder || { resourceVersion: '0' }, LIST_TIMEOUT_MS);
    response.setTimeout(LIST_SILENCE_MS, () => response.destroy(new Error('the list stalled')));
    watcher.listStarted();
    const splitter = new ListSplitter((json) => {
      watcher.listed(this.source.decode(parseExactJson(json) as never));
    });
    for await (const chunk of response) splitter.push(chunk as Buffer);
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
    const response = await this.open(
      { watch: 'true', resourceVersion: this.version ?? '', allowWatchBookmarks: 'true', timeoutSeconds: `${seconds}` },
      WATCH_HEADERS_TIMEOUT_MS,
    );
    const openedAt = (this.heardAt = performance.now());
    const cutOff = setTimeout(
      () => {
        this.api.retirePool();
        response.destroy();
      },
      seconds * 1000 + SILENCE_GRACE_MS,
    );
    this.isWatching = true;
    this.watcher.failing(undefined);
    try {
      await this.consume(response);
      if (performance.now() - openedAt > QUIET_MS) this.setbacks = 0;
    } finally {
      this.isWatching = false;
      clearTimeout(cutOff);
    }
  }

  private consume(response: IncomingMessage): Promise<void> {
    const lines = new LineSplitter((line) => {
      this.deliver(parseExactJson(line) as WatchEvent);
    });
    return new Promise((resolve, reject) => {
      response.on('data', (chunk: Buffer) => {
        if (response.destroyed) return;
        this.heardAt = performance.now();
        try {
          lines.push(chunk);
        } catch (error) {
          reject(error instanceof Error ? error : new Error(String(error)));
          response.destroy();
        }
      });
      response.on('error', () => undefined).on('close', resolve);
    });
  }

  private deliver({ type, object }: WatchEvent): void {
    if (type === 'ERROR') throw new StatusError(object.code ?? 500, object.message ?? 'the watch failed');
    if (type !== 'BOOKMARK')
      this.watcher[type === 'DELETED' ? 'deleted' : 'changed'](this.source.decode(object as never));
    this.version = object.metadata.resourceVersion;
    this.setbacks = 0;
  }
}
