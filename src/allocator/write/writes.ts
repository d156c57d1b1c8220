import type { Entry } from '../inventory/listing.js';
import type { Query } from '../inventory/query.js';
import type { Applied, Change, ChangeResult } from './change.js';
import { WriteQueue, type QueueParts } from './write-queue.js';

const VOID = Promise.resolve({ kind: 'void' } as const);

/** A WriteQueue for every server that this replica is changing. */
export class Writes {
  private readonly queues = new Map<Entry, WriteQueue>();
  private readonly parts: QueueParts;

  constructor(parts: QueueParts) {
    this.parts = {
      ...parts,
      progressed: (queue) => {
        if (queue.isIdle) this.queues.delete(queue.entry);
        parts.scheduler.noteTrouble(queue);
        parts.progressed(queue);
      },
    };
  }

  /** The change counts in the inventory by the time this returns, unless its requester cannot wait for the write. */
  submit<T extends Applied>(entry: Entry | undefined, change: Change<T>): Promise<ChangeResult<T>> {
    if (!entry) return VOID;
    const { requester } = change;
    const queue = this.queues.get(entry) ?? new WriteQueue(entry, this.parts);
    requester?.expect?.(queue.forecast());
    const isRefused = requester?.expect !== undefined && !requester.isLive();
    const projected = !isRefused && WriteQueue.project(entry, change);
    if (!projected) return VOID;
    if (requester?.allowsMs) this.parts.scheduler.callerAllows(queue.namespace, requester.allowsMs);
    this.queues.set(entry, queue);
    return queue.submit(change, projected);
  }

  /** The newest queue whose server would match if its pending changes came to nothing. It is likely to end last. */
  withholding(namespace: string, queries: readonly Query[]): WriteQueue | undefined {
    let stuck: WriteQueue | undefined;
    for (const queue of [...this.queues.values()].reverse()) {
      if (queue.namespace !== namespace || (stuck && queue.trouble)) continue;
      const { entry } = queue;
      if (!queries.some((query) => this.parts.inventory.wouldOffer(entry, entry.observed, query))) continue;
      if (!queue.trouble) return queue;
      stuck = queue;
    }
    return stuck;
  }

  /** The entry has a newer observed version. `afterGap` says that others may lie between. */
  observed(entry: Entry, afterGap: boolean): void {
    const queue = this.queues.get(entry);
    if (queue) queue.observed(afterGap);
    else this.parts.inventory.project(entry, entry.observed);
  }

  /** The server no longer exists. */
  deleted(entry: Entry): void {
    this.queues.get(entry)?.close();
  }

  close(): void {
    for (const queue of this.queues.values()) queue.close();
    this.parts.scheduler.close();
  }
}
