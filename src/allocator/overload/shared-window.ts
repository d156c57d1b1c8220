import type { Forecast } from './admission.js';
import { QueueSpeed } from './queue-speed.js';
import { WritePace } from './write-pace.js';

/** A write is held up by its own namespace, such as by a webhook, once another's that was sent this much later is answered. */
const OVERTAKEN_BY_MS = 300;

export interface SharedFlight {
  readonly namespace: string;
  readonly begun: number;
  readonly countBefore: number;
}

/** One window over all namespaces' writes. Each has its own too, but many small ones would add up to too many. */
export class SharedWindow {
  readonly pace = new WritePace();
  readonly speed = new QueueSpeed();
  /** Those that may be waiting for the API server itself. Oldest first. */
  private readonly flights = new Set<SharedFlight>();
  private movedAt = 0;

  /** If nothing moves, a namespace with no write in flight gets one, to show whether only the others hang. */
  hasRoom(extra: number, isNamespaceQuiet: boolean): boolean {
    const isTrial = isNamespaceQuiet && performance.now() - this.movedAt > OVERTAKEN_BY_MS;
    return isTrial || this.flights.size < this.pace.window + extra;
  }

  /** For a write with so many of any namespace before it. Undefined while this window holds nothing back. */
  forecast(ahead: number): Forecast | undefined {
    const { pace, speed } = this;
    if (!speed.isHeld || pace.isClear) return undefined;
    const waitMs = (ahead + 1) * speed.turnMs(pace.usualMs, pace.window);
    return { waitMs, writeMs: pace.slowMs(this.flights.size, performance.now()) };
  }

  sent(namespace: string): SharedFlight {
    const flight = { namespace, begun: (this.movedAt = performance.now()), countBefore: this.pace.count };
    this.flights.add(flight);
    return flight;
  }

  ended(flight: SharedFlight, wasWorkedOn: boolean): void {
    if (!this.flights.delete(flight) || !wasWorkedOn) return;
    this.movedAt = performance.now();
    this.pace.timed(this.movedAt - flight.begun, flight.countBefore, this.movedAt);
    for (const other of this.flights) {
      if (flight.begun - other.begun < OVERTAKEN_BY_MS) break;
      if (other.namespace !== flight.namespace) this.flights.delete(other);
    }
  }
}
