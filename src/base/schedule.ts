import sortedBtree from 'sorted-btree';

const BTree = sortedBtree.default;
type Slot = readonly [at: number, order: number];

/** Many things that are each due at some time, with one timer for them all. */
export class Schedule<Item> {
  private readonly byTime = new BTree<Slot, Item>(undefined, (a, b) => a[0] - b[0] || a[1] - b[1]);
  private readonly slots = new Map<Item, Slot>();
  private order = 0;
  private running = 0;
  private timer: NodeJS.Timeout | undefined;
  private timerAt = Infinity;

  constructor(
    private readonly run: (item: Item) => Promise<unknown>,
    private readonly mostAtOnce: number,
  ) {}

  /** On the clock of `performance.now()`. It replaces any earlier time of that item. */
  set(item: Item, at: number): void {
    this.delete(item);
    const slot = [at, this.order++] as const;
    this.slots.set(item, slot);
    this.byTime.set(slot, item);
    this.setTimer();
  }

  delete(item: Item): void {
    const slot = this.slots.get(item);
    if (slot && this.slots.delete(item)) this.byTime.delete(slot);
  }

  clear(): void {
    this.byTime.clear();
    this.slots.clear();
    clearTimeout(this.timer);
  }

  private setTimer(): void {
    const [at = Infinity] = this.byTime.minKey() ?? [];
    if (at >= this.timerAt || this.running >= this.mostAtOnce) return;
    clearTimeout(this.timer);
    this.timerAt = at;
    this.timer = setTimeout(this.runDue, Math.max(0, Math.ceil(at - performance.now())));
  }

  private readonly runDue = (): void => {
    clearTimeout(this.timer);
    this.timerAt = Infinity;
    while (this.running < this.mostAtOnce) {
      const next = this.byTime.nextHigherPair(undefined);
      if (!next || next[0][0] > performance.now()) break;
      this.delete(next[1]);
      this.running++;
      void this.run(next[1]).finally(() => {
        this.running--;
        this.setTimer();
      });
    }
    this.setTimer();
  };
}
