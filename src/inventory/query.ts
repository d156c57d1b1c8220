import { appliesInFull } from '../allocation/actions.js';
import { NOTHING } from '../allocation/game-server.js';
import { formatRequirements, matchesLabels, type Requirement } from '../allocation/labels.js';
import { matchesSelector } from '../allocation/matching.js';
import {
  fingerprint,
  type Actions,
  type AllocationRequest,
  type CallOptions,
  type Priority,
  type Scheduling,
  type Selector,
} from '../allocation/request.js';
import { isUsable, type Listing } from './listing.js';

/** One selector, with everything else in a call that decides what it matches and in which order. */
export class Query {
  private cachedKey: string | undefined;

  constructor(
    readonly selector: Selector,
    readonly scheduling: Scheduling,
    readonly priorities: readonly Priority[],
    readonly nodeSelector?: readonly Requirement[],
    readonly strictActions?: Actions,
  ) {}

  static allOf(request: AllocationRequest, { nodeSelector, strict }: CallOptions): Query[] {
    const { selectors, scheduling, priorities, actions } = request;
    return selectors.map((each) => new Query(each, scheduling, priorities, nodeSelector, strict ? actions : undefined));
  }

  /** Equal for queries that have the same matches in the same order. */
  get key(): string {
    if (this.cachedKey !== undefined) return this.cachedKey;
    const { state, labels, counters, lists } = this.selector;
    const rest = [counters, lists, this.priorities, this.nodeSelector, this.strictActions];
    const isPlain =
      counters.size + lists.size + this.priorities.length === 0 && !this.nodeSelector && !this.strictActions;
    this.cachedKey = `${state} ${this.scheduling} ${formatRequirements(labels)} ${isPlain ? '' : fingerprint(rest)}`;
    return this.cachedKey;
  }

  /** The same order over a superset that many calls share: only the state and the exact labels are kept. */
  broadened(): Query {
    const labels = this.selector.labels.filter(({ operator, values }) => operator === 'In' && values.size === 1);
    return new Query({ ...this.selector, labels, counters: NOTHING, lists: NOTHING }, this.scheduling, this.priorities);
  }

  /** The Node's readiness is not part of this, because whether it counts depends on all the other Nodes. */
  matches(listing: Listing): boolean {
    return (
      matchesSelector(listing.server, this.selector) &&
      isUsable(listing) &&
      this.matchesNode(listing) &&
      (!this.strictActions || appliesInFull(listing.server, this.strictActions))
    );
  }

  matchesNode({ node }: Listing): boolean {
    return !this.nodeSelector || (node !== undefined && matchesLabels(this.nodeSelector, node.labels));
  }
}
