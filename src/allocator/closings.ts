import { quote, UsherError } from '../protocol/errors.js';
import { compareText } from '../base/collections.js';
import { idOf } from '../model/game-server.js';
import type { Closing } from '../model/request.js';
import type { Inventory } from './inventory/inventory.js';
import type { Entry } from './inventory/listing.js';
import type { TimedCall } from './timed-call.js';
import type { Writes } from './write/writes.js';

const MOST_TRIES = 50;

/** Answers Close, by writing `usher.dev/closed`. */
export class Closings {
  constructor(
    private readonly inventory: Inventory,
    private readonly writes: Writes,
  ) {}

  /** Resolves to the names of the servers, once each is stored as asked. */
  async close({ namespace, target, isClosed }: Closing, state: TimedCall<unknown>): Promise<string[]> {
    const { inventory } = this;
    const entries =
      'server' in target
        ? [inventory.get(idOf({ namespace, name: target.server }))].filter((entry) => entry !== undefined)
        : [...inventory.entries()].filter(
            ({ observed }) => observed.namespace === namespace && observed.nodeName === target.node,
          );
    await Promise.all(entries.map((entry) => this.store(entry, isClosed, state)));
    return entries.map(({ observed }) => observed.name).sort(compareText);
  }

  /** It writes even where this replica sees nothing to change, since its watch may be behind. */
  private async store(entry: Entry, isClosed: boolean, state: TimedCall<unknown>): Promise<void> {
    const requester = { isLive: state.isLive.bind(state), delayed: state.delayed.bind(state) };
    for (let tries = 0; tries < MOST_TRIES; tries++) {
      if (!state.isLive() || this.inventory.get(idOf(entry.observed)) !== entry) return;
      const result = await this.writes.submit(entry, {
        requester,
        urgency: 'tidies',
        apply: (server) => ({ server: { ...server, isClosed } }),
      });
      if (result.kind === 'written') return;
      if (result.kind === 'failed') throw result.error;
    }
    throw new UsherError('ABORTED', `other writers kept changing ${quote(entry.observed.name)}`);
  }
}
