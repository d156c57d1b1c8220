// What a Fleet's new server would do for a call, by the allocator's own matching.
import type { Call } from '../allocator/allocator.js';
import { Query } from '../allocator/inventory/query.js';
import { merged } from '../base/collections.js';
import { applyActions } from '../model/actions.js';
import { FLEET_LABEL, roomInCounter, roomInList, type GameServer } from '../model/game-server.js';
import type { Requirement } from '../model/labels.js';
import { matchesSelector } from '../model/matching.js';
import type { Actions, AllocationRequest, Range, Selector } from '../model/request.js';

/** Agones and the game set these once a server exists, so no template has them. */
const LATE_LABEL_PREFIX = 'agones.dev/';
const MOST_SHARING = 1000;
const NO_NODE = { load: { name: '', allocated: 0, ready: 0 }, node: undefined, isOldBuild: false, outdated: false };

export type Wish = Pick<Call, 'request' | 'options'>;

export const isInTemplates = ({ key }: Requirement): boolean =>
  key === FLEET_LABEL || !key.startsWith(LATE_LABEL_PREFIX);

/** One Ready selector, as far as a template can answer it. */
export class Trial {
  /** Nothing was left out. */
  readonly isWhole: boolean;
  private readonly query: Query | undefined;

  constructor({ request, options }: Wish, selector: Selector) {
    const labels = selector.labels.filter(isInTemplates);
    const { nodeSelector, maxSelectors, prefersNewest, ...others } = options;
    this.isWhole = labels.length === selector.labels.length && !nodeSelector;
    [this.query] = Query.allOf({ ...request, selectors: [{ ...selector, labels }] }, others);
  }

  /** Equal for trials that the same servers pass. */
  get key(): string {
    return `${this.isWhole} ${this.query?.key}`;
  }

  passes(server: GameServer): boolean {
    const { query } = this;
    return query !== undefined && matchesSelector(server, query.selector) && query.matches({ ...NO_NODE, server });
  }
}

/** How many calls like this one fit after the first. Where a call adds nothing, its game will add what it asks room for. */
function roomAfterFirst(opened: GameServer, selector: Selector, actions: Actions): number {
  const fitting = (room: bigint, added: bigint, wanted: Range | undefined) => {
    const least = wanted?.min ?? 0n;
    if (added <= 0n) return least > 0n ? Number(room / least) - 1 : Infinity;
    return Number((room - (least > added ? least - added : 0n)) / added);
  };
  const inCounters = Array.from(opened.counters, ([key, counter]) => {
    const [added, bounds] = [actions.counters.get(key)?.change ?? 0n, selector.counters.get(key)];
    const most = bounds?.count.max;
    const belowMost = most !== undefined && added > 0n ? Number((most - counter.count) / added) + 1 : Infinity;
    return Math.min(belowMost, fitting(roomInCounter(counter), added, bounds?.available));
  });
  const inLists = Array.from(opened.lists, ([key, list]) =>
    fitting(roomInList(list), BigInt(actions.lists.get(key)?.add.length ?? 0), selector.lists.get(key)?.available),
  );
  return Math.max(0, Math.min(...inCounters, ...inLists));
}

/** The selector by which calls like this one would join the server that it opens, and the part of it that each takes. */
export function sharingOn(server: GameServer, request: AllocationRequest, earlier: readonly Selector[]) {
  const joining = earlier.filter(({ state }) => state === 'Allocated');
  if (joining.length === 0) return undefined;
  const { counters, lists } = applyActions(server, request.actions);
  const labels = merged(server.labels, request.metadata.labels);
  const opened: GameServer = { ...server, state: 'Allocated', labels, counters, lists };
  const roomBy = (selector: Selector) => roomAfterFirst(opened, selector, request.actions);
  const isKnown = (each: Requirement) => isInTemplates(each) || labels.has(each.key);
  // A game's label will come. But where nothing else limits the room, that label does, and nobody knows to what.
  const wouldJoin = (each: Selector) =>
    matchesSelector(opened, roomBy(each) < Infinity ? { ...each, labels: each.labels.filter(isKnown) } : each);
  // An earlier one is narrower, such as a player's way back to their own match.
  const selector = joining.findLast(wouldJoin);
  return selector && { selector, share: 1 / Math.min(MOST_SHARING, 1 + roomBy(selector)) };
}
