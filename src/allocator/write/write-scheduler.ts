import { OUT_OF_REACH_MS } from '../../protocol/call-options.js';
import type { UsherError } from '../../protocol/errors.js';
import { TokenBucket } from '../../base/token-bucket.js';
import type { GameServer } from '../../model/game-server.js';
import type { Store, WriteOutcome } from '../../store/store.js';
import type { Forecast } from '../overload/admission.js';
import { SharedWindow } from '../overload/shared-window.js';
import { NamespaceWrites, OVERDUE_MS, type Commons, type Writer } from './namespace-writes.js';

export interface WriteLimits {
  readonly maxConcurrent: number;
  readonly rate?: { readonly perSecond: number; readonly burst: number } | undefined;
}

export interface SchedulerListener {
  /** A write waited this long for its turn. */
  waited(ms: number): void;
  ended(namespace: string, outcome: WriteOutcome, begun: number): void;
}

interface Turn {
  readonly namespace: string;
  readonly writes: NamespaceWrites;
  readonly allowance: { left: number };
}

/** With this many writes stuck in doubt, a namespace's new calls would only tie up more servers. */
const STUCK_WRITES_TOLERATED = 16;
/** Even then one call goes through this often, in case only those servers are at fault. */
const TRIAL_EVERY_MS = 5000;
const REVIEW_EVERY_MS = 100;
/** By the failures so far. */
const TIMEOUTS_MS = [3000, 3000, 6000];
const LONGEST_TIMEOUT_MS = 15_000;
const SHORTEST_TIMEOUT_MS = 1000;

/**
 * Keeps writes within their limits, and one namespace's trouble from the others: namespaces take turns, and those whose
 * writes fail or hang share an allowance of their own.
 */
export class WriteScheduler {
  /** The one that was served longest ago comes first. */
  private readonly namespaces = new Map<string, NamespaceWrites>();
  /** Those with no write, whose pace is remembered. The one that has been idle longest comes first. */
  private readonly idle = new Map<string, NamespaceWrites>();
  private readonly commons: Commons;
  private inFlight = 0;
  /** Set while a round is due. */
  private pumpSetAt: number | undefined;
  /** A moving average. A round comes, on average, half a turn of the event loop after it was set. */
  private loopTurnMs = 0;
  private reviewedAt = -Infinity;
  /** Set while a limit holds a write back. */
  private timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly store: Store,
    private readonly limits: WriteLimits,
    private readonly listener: SchedulerListener,
  ) {
    const bucket = limits.rate && new TokenBucket(limits.rate.perSecond, limits.rate.burst);
    this.commons = { ...limits, bucket, window: new SharedWindow(), queues: { namespaces: 0, writes: 0 } };
  }

  /** Over all namespaces. It is 0 until a write has been timed. */
  get usualWriteMs(): number {
    return this.commons.window.pace.usualMs;
  }

  /** Writes that wait for their turn. */
  get waiting(): number {
    return [...this.namespaces.values()].reduce((sum, { waiting }) => sum + waiting, 0);
  }

  /** For a new grant's write at the end of the namespace's queue. */
  forecast(namespace: string): Forecast & { readonly usualMs: number } {
    const writes = this.namespaces.get(namespace) ?? this.idle.get(namespace) ?? new NamespaceWrites(this.commons);
    return writes.forecast();
  }

  /** How long the namespace's writes have gone without any answer. */
  silenceMsIn(namespace: string): number {
    return this.namespaces.get(namespace)?.silenceMs ?? 0;
  }

  /** A caller who allows this long in all has had a write queued. */
  callerAllows(namespace: string, ms: number): void {
    for (const { pace } of [this.writesIn(namespace), this.commons.window]) pace.callerAllows(ms);
  }

  /** Why a new call in the namespace should be turned away, if so. */
  refusalIn(namespace: string): UsherError | undefined {
    const writes = this.namespaces.get(namespace);
    const now = performance.now();
    if (!writes || writes.stuck.size < STUCK_WRITES_TOLERATED || now - writes.writtenAt < TRIAL_EVERY_MS)
      return undefined;
    const [first] = writes.stuck;
    if (now - writes.triedAt < TRIAL_EVERY_MS) return first?.trouble;
    writes.triedAt = now;
    return undefined;
  }

  /** No write is answered, or several are stuck and none has been stored lately. Their own retries show when that ends. */
  isStalled(namespace: string): boolean {
    const writes = this.namespaces.get(namespace);
    if (!writes) return false;
    const areStuck = writes.stuck.size > 1 && performance.now() - writes.writtenAt > SHORTEST_TIMEOUT_MS;
    return areStuck || writes.unansweredMs >= OUT_OF_REACH_MS;
  }

  /** Has `permit` called as soon as the limits allow. */
  schedule(writer: Writer): void {
    this.writesIn(writer.namespace).add(writer);
    this.setPump();
  }

  /** Moves a writer that waits for the limits ahead of those that are less urgent. */
  hurry(writer: Writer): void {
    this.namespaces.get(writer.namespace)?.hurry(writer);
  }

  cancel(writer: Writer): void {
    this.namespaces.get(writer.namespace)?.remove(writer);
  }

  noteTrouble(writer: Writer): void {
    if (!writer.trouble) this.namespaces.get(writer.namespace)?.stuck.delete(writer);
    else {
      const writes = this.writesIn(writer.namespace);
      if (!writes.stuck.has(writer)) writes.triedAt = performance.now();
      writes.stuck.add(writer);
    }
  }

  async write(
    writer: Writer,
    [before, after]: readonly [GameServer, GameServer],
    failures: number,
    isWanted: () => boolean,
  ): Promise<WriteOutcome> {
    const writes = this.writesIn(before.namespace);
    const timeoutMs = this.timeoutMs(failures);
    const flight = writes.sent(writer);
    this.commons.bucket?.take();
    this.inFlight++;
    const outcome = await this.store.write(before, after, { timeoutMs, isWanted });
    this.inFlight--;
    writes.ended(flight, outcome);
    this.listener.ended(before.namespace, outcome, flight.begun);
    if (this.timer) this.setPump();
    return outcome;
  }

  close(): void {
    clearTimeout(this.timer);
    this.namespaces.clear();
  }

  /** A first attempt is given up early where writes are quick and few, since its connection has probably gone silent. */
  private timeoutMs(failures: number): number {
    const longestMs = TIMEOUTS_MS[failures] ?? LONGEST_TIMEOUT_MS;
    if (failures > 0 || this.usualWriteMs === 0) return longestMs;
    return Math.min(longestMs, Math.max(SHORTEST_TIMEOUT_MS, Math.ceil(8 * this.usualWriteMs + 100 * this.inFlight)));
  }

  private writesIn(namespace: string): NamespaceWrites {
    let writes = this.namespaces.get(namespace);
    if (writes) return writes;
    writes = this.idle.get(namespace) ?? new NamespaceWrites(this.commons);
    this.namespaces.set(namespace, writes);
    this.idle.delete(namespace);
    return writes;
  }

  /** Keeps the work of a round to the namespaces that have writes. */
  private setAside(namespace: string, writes: NamespaceWrites): void {
    this.namespaces.delete(namespace);
    writes.roundEnded();
    this.idle.set(namespace, writes);
    for (const [each, { isForgotten }] of this.idle) {
      if (!isForgotten) break;
      this.idle.delete(each);
    }
  }

  /** Waits for no timer: only for the end of this turn of the event loop, so that calls read together share a write. */
  private setPump(): void {
    if (this.pumpSetAt !== undefined) return;
    this.pumpSetAt = performance.now();
    setImmediate(this.pump);
  }

  /** The namespaces that have writes, each with what is left of the allowance that it draws on. */
  private turns(): Turn[] {
    const [failing, healthy] = [{ left: this.limits.maxConcurrent }, { left: this.limits.maxConcurrent }];
    const turns: Turn[] = [];
    for (const [namespace, writes] of this.namespaces) {
      const allowance = writes.isFailing ? failing : healthy;
      allowance.left -= writes.inFlight.size;
      writes.pace.ownDelayMs = this.loopTurnMs;
      if (writes.isIdle) this.setAside(namespace, writes);
      else turns.push({ namespace, writes, allowance });
    }
    return turns;
  }

  /** Permits every write that the limits allow. `againInMs` is Infinity if none is left waiting. */
  private serve(turns: Turn[]): { isHeldByOthers: boolean; againInMs: number } {
    const isShared = turns.length > 1;
    let isHeldByOthers = false;
    let againInMs = Infinity;
    // The array grows while it is walked: a namespace that was served goes to the end.
    for (const turn of turns) {
      const { namespace, writes, allowance } = turn;
      const [writer, since = 0] = writes.next ?? [];
      if (!writer) continue;
      // Another namespace may hold the allowance with writes that are about to become overdue.
      const hasOwnRoom = allowance.left > 0 && writes.hasRoom;
      const hasRoom = hasOwnRoom && (!isShared || writes.hasSharedRoom);
      isHeldByOthers ||= hasOwnRoom && !hasRoom;
      const waitMs = hasRoom ? (this.commons.bucket?.msUntilToken() ?? 0) : OVERDUE_MS / 4;
      if (waitMs > 0) {
        againInMs = Math.min(againInMs, waitMs, REVIEW_EVERY_MS);
        continue;
      }
      const before = writes.inFlight.size;
      writes.remove(writer);
      writer.permit();
      if (writes.inFlight.size > before) this.listener.waited(performance.now() - since);
      allowance.left -= writes.inFlight.size - before;
      this.namespaces.delete(namespace);
      this.namespaces.set(namespace, writes);
      turns.push(turn);
    }
    return { isHeldByOthers, againInMs };
  }

  private readonly pump = (): void => {
    this.loopTurnMs += (2 * (performance.now() - (this.pumpSetAt ?? 0)) - this.loopTurnMs) / 8;
    this.pumpSetAt = undefined;
    clearTimeout(this.timer);
    this.timer = undefined;
    const { window, queues } = this.commons;
    window.pace.ownDelayMs = this.loopTurnMs;
    const { isHeldByOthers, againInMs } = this.serve(this.turns());
    window.speed.roundEnded(isHeldByOthers, performance.now());
    queues.namespaces = queues.writes = 0;
    for (const writes of this.namespaces.values()) {
      writes.roundEnded();
      queues.namespaces += Number(writes.waiting > 0);
      queues.writes += writes.waiting;
    }
    if (againInMs === Infinity) return;
    this.timer = setTimeout(this.setPump.bind(this), againInMs);
    if (performance.now() - this.reviewedAt < REVIEW_EVERY_MS) return;
    this.reviewedAt = performance.now();
    for (const writes of this.namespaces.values()) writes.review();
  };
}
