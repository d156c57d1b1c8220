import sortedBtree from 'sorted-btree';
import { Sleeper, type Clock } from '../protocol/timing.js';

const BTree = sortedBtree.default;
type Slot = readonly [at: number, order: number];

/** A run that hangs must not keep others from starting. */
const PLACE_HELD_MS = 1000;

/** Many things that are each due at some time, with one timer for them all. */
export class Schedule<Item> {
  private readonly byTime = new BTree<Slot, Item>(undefined, (a, b) => a[0] - b[0] || a[1] - b[1]);
  private readonly slots = new Map<Item, Slot>();
  private order = 0;
  private running = 0;
  private cancelTimer: (() => void) | undefined;
  private timerAt = Infinity;

  constructor(
    private readonly clock: Clock,
    private readonly run: (item: Item) => Promise<unknown>,
    private readonly mostAtOnce: number,
  ) {}

  /** It replaces any earlier time of that item. */
  set(item: Item, at: number): void {
    this.delete(item);
    const slot = [at, this.order++] as const;
    this.slots.set(item, slot);
    this.byTime.set(slot, item);
    this.setTimer();
  }

  /** Infinity if it is not set. */
  timeOf(item: Item): number {
    return this.slots.get(item)?.[0] ?? Infinity;
  }

  delete(item: Item): void {
    const slot = this.slots.get(item);
    if (slot && this.slots.delete(item)) this.byTime.delete(slot);
  }

  clear(): void {
    this.byTime.clear();
    this.slots.clear();
    this.cancelTimer?.();
  }

  private setTimer(): void {
    const [at = Infinity] = this.byTime.minKey() ?? [];
    if (at >= this.timerAt || this.running >= this.mostAtOnce) return;
    this.cancelTimer?.();
    this.timerAt = at;
    this.cancelTimer = this.clock.after(at - this.clock.now(), this.runDue);
  }

  private readonly runDue = (): void => {
    this.cancelTimer?.();
    this.timerAt = Infinity;
    while (this.running < this.mostAtOnce) {
      const next = this.byTime.nextHigherPair(undefined);
      if (!next || next[0][0] > this.clock.now()) break;
      this.delete(next[1]);
      this.running++;
      const place = new Sleeper(this.clock);
      const held = place.sleep(PLACE_HELD_MS);
      void this.run(next[1]).finally(place.wake);
      void held.then(() => {
        this.running--;
        this.setTimer();
      });
    }
    this.setTimer();
  };
}
