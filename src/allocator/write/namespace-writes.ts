import type { UsherError } from '../../protocol/errors.js';
import type { TokenBucket } from '../../base/token-bucket.js';
import type { WriteOutcome } from '../../store/store.js';
import type { Forecast } from '../overload/admission.js';
import { QueueSpeed } from '../overload/queue-speed.js';
import type { SharedFlight, SharedWindow } from '../overload/shared-window.js';
import { WritePace } from '../overload/write-pace.js';
import { URGENCIES, type Urgency } from './change.js';

/** A WriteQueue, as the scheduler sees it. */
export interface Writer {
  readonly namespace: string;
  readonly trouble: UsherError | undefined;
  readonly urgency: Urgency;
  /** Its turn has come. */
  permit(): void;
  /** Lets go of the calls that cannot wait this much longer, and leaves the queue if none is left. */
  review(forecast: Forecast): void;
}

interface Flight {
  readonly begun: number;
  readonly urgency: Urgency;
  readonly countBefore: number;
  /** A stuck write says nothing about the others. */
  readonly isStuck: boolean;
  readonly shared: SharedFlight | undefined;
}

/** What all namespaces' writes have in common. */
export interface Commons {
  readonly maxConcurrent: number;
  readonly bucket: TokenBucket | undefined;
  readonly window: SharedWindow;
  /** As of the last round: the namespaces with writes that wait, and those writes. */
  readonly queues: { namespaces: number; writes: number };
}

export const OVERDUE_MS = 500;
/** Beyond the window. These slow every write down, so that the other replicas send fewer grants too. */
const KEPT_FOR_SAVES = 12;
const PACE_REMEMBERED_MS = 600_000;

/** One namespace's writes: those that wait for their turn, and those in flight. */
export class NamespaceWrites {
  readonly pace = new WritePace();
  readonly stuck = new Set<Writer>();
  /** Oldest first. */
  readonly inFlight = new Set<Flight>();
  writtenAt = -Infinity;
  triedAt = -Infinity;

  /** With the time since which each has waited. */
  private readonly due: Record<Urgency, Map<Writer, number>> = {
    saves: new Map(),
    tidies: new Map(),
    opens: new Map(),
  };
  /** Those in flight that are not stuck. */
  private crowd = 0;
  /** The last answer, or the first write since which one is owed. */
  private heardAt = 0;
  private isOwedAnswer = false;
  private lastFailed = false;
  private readonly speed = new QueueSpeed();

  constructor(private readonly commons: Commons) {}

  get waiting(): number {
    return this.due.saves.size + this.due.tidies.size + this.due.opens.size;
  }

  get isFailing(): boolean {
    const [oldest] = this.inFlight;
    return this.lastFailed || (oldest !== undefined && performance.now() - oldest.begun > OVERDUE_MS);
  }

  get isIdle(): boolean {
    return this.waiting + this.stuck.size + this.inFlight.size === 0;
  }

  get isForgotten(): boolean {
    return this.isIdle && performance.now() - this.pace.timedAt > PACE_REMEMBERED_MS;
  }

  /** How long several writes have gone without any answer. A single one may only have a dead connection. */
  get silenceMs(): number {
    return this.crowd < 2 ? 0 : performance.now() - this.heardAt;
  }

  /** The same for any number of writes, through their resends. */
  get unansweredMs(): number {
    return this.isOwedAnswer ? performance.now() - this.heardAt : 0;
  }

  get hasRoom(): boolean {
    return this.crowd < this.pace.window + this.extraRoom;
  }

  get hasSharedRoom(): boolean {
    return this.lastFailed || this.commons.window.hasRoom(this.extraRoom, this.crowd === 0);
  }

  /** The writer whose turn is next, and since when it has waited. */
  get next(): [Writer, number] | undefined {
    const urgency = URGENCIES.find((each) => this.due[each].size > 0);
    return urgency && this.due[urgency].entries().next().value;
  }

  add(writer: Writer, since = performance.now()): void {
    this.due[writer.urgency].set(writer, since);
  }

  /** Moves a writer that waits ahead, if it has become more urgent. */
  hurry(writer: Writer): void {
    const from = URGENCIES.find((each) => this.due[each].has(writer));
    if (!from || URGENCIES.indexOf(writer.urgency) >= URGENCIES.indexOf(from)) return;
    this.add(writer, this.due[from].get(writer));
    this.due[from].delete(writer);
  }

  remove(writer: Writer): void {
    for (const urgency of URGENCIES) this.due[urgency].delete(writer);
  }

  /** For a new grant's write. */
  forecast(): Forecast & { readonly usualMs: number } {
    const { pace, crowd, silenceMs } = this;
    const { waitMs, writeMs } = this.forecastAfter(this.waiting);
    return {
      waitMs,
      writeMs: Math.max(writeMs, pace.slowMs(crowd, performance.now()), silenceMs),
      usualMs: pace.usualMs,
    };
  }

  /** Tells every writer that waits what it can now expect. */
  review(): void {
    // By its turn, writes may be quicker again. It is asked once more then.
    const writeMs = Math.max(this.pace.slowMs(0, performance.now()), this.silenceMs);
    let ahead = this.due.saves.size + this.due.tidies.size;
    for (const writer of [...this.due.opens.keys()]) {
      writer.review({ waitMs: this.forecastAfter(ahead).waitMs, writeMs });
      if (this.due.opens.has(writer)) ahead++;
    }
  }

  sent({ namespace, trouble, urgency }: Writer): Flight {
    // A namespace whose writes fail must not hold the others' room.
    const shared = trouble || this.lastFailed ? undefined : this.commons.window.sent(namespace);
    const flight = {
      begun: performance.now(),
      urgency,
      countBefore: this.pace.count,
      isStuck: trouble !== undefined,
      shared,
    };
    if (!trouble) this.crowd++;
    if (!this.isOwedAnswer) this.heardAt = flight.begun;
    this.isOwedAnswer = true;
    this.inFlight.add(flight);
    return flight;
  }

  ended(flight: Flight, { kind }: WriteOutcome): void {
    const now = performance.now();
    this.inFlight.delete(flight);
    this.lastFailed = kind === 'unknown';
    if (kind === 'written') this.writtenAt = now;
    if (kind !== 'unknown') [this.heardAt, this.isOwedAnswer] = [now, this.inFlight.size > 0];
    if (flight.isStuck) return;
    const { window } = this.commons;
    this.crowd--;
    if (flight.urgency === 'opens') for (const speed of [this.speed, window.speed]) speed.moved();
    // Only what the API server has worked on tells how long the next may take.
    const wasWorkedOn = kind === 'written' || kind === 'conflict';
    if (wasWorkedOn) this.pace.timed(now - flight.begun, flight.countBefore, now);
    if (flight.shared) window.ended(flight.shared, wasWorkedOn);
  }

  /** Every write that the limits allow has been sent. */
  roundEnded(): void {
    this.speed.roundEnded(this.waiting > 0, performance.now());
    if (this.isIdle) this.lastFailed = this.isOwedAnswer = false;
  }

  private get extraRoom(): number {
    return this.due.saves.size > 0 ? KEPT_FOR_SAVES : 0;
  }

  /** The longest of the waits for this namespace's window, the shared one and the rate. `writeMs` is the shared window's. */
  private forecastAfter(ahead: number): Forecast {
    const { pace, speed, commons } = this;
    const { maxConcurrent, bucket, queues } = commons;
    // While the API server is not busy, the window opens within a round trip or two.
    const atOnce = pace.isClear ? maxConcurrent : Math.min(pace.window, maxConcurrent);
    const turns = ahead + 1 - (speed.isHeld ? 0 : atOnce - this.crowd);
    // Namespaces take turns.
    const shared = commons.window.forecast(Math.min(queues.writes, (ahead + 1) * queues.namespaces));
    const waitMs = Math.max(
      turns * speed.turnMs(pace.usualMs, atOnce),
      shared?.waitMs ?? 0,
      bucket?.msUntilToken(ahead) ?? 0,
    );
    return { waitMs, writeMs: shared?.writeMs ?? 0 };
  }
}
