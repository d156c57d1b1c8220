import { NOTHING } from '../allocation/game-server.js';
import { digest } from '../allocation/hash.js';
import { formatRequirements, matchesLabels, type Requirement } from '../allocation/labels.js';
import { matchesSelector } from '../allocation/matching.js';
import {
  fingerprint,
  type AllocationRequest,
  type CallOptions,
  type Priority,
  type Scheduling,
  type Selector,
} from '../allocation/request.js';
import { meets, needsOf, withoutValues, type Needs } from '../allocation/strict.js';
import { isUsable, type Listing } from './listing.js';

/** Only a query within these gets a view of its own, since every change to a server is checked against every view. */
const LIGHT_TERMS = 32;
const LIGHT_KEY_LENGTH = 4096;
const LONGEST_SHARED_KEY = 256;

/** What all the selectors of one call have in common. */
export class Criteria {
  private cachedKey: { readonly text: string; readonly fullLength: number } | undefined;
  private cachedOrder: Criteria | undefined;
  private cachedAnonymous: Criteria | undefined;

  constructor(
    readonly scheduling: Scheduling,
    readonly priorities: readonly Priority[],
    readonly nodeSelector?: readonly Requirement[],
    readonly needs?: Needs,
  ) {}

  get terms(): number {
    const { nodeSelector = [], needs } = this;
    return nodeSelector.length + (needs ? needs.counters.length + needs.lists.length : 0);
  }

  /** Short however large the criteria are, because it is part of up to 1,000 queries' keys. */
  get key(): { readonly text: string; readonly fullLength: number } {
    if (this.cachedKey) return this.cachedKey;
    const { scheduling, priorities, nodeSelector, needs } = this;
    const isPlain = priorities.length === 0 && !nodeSelector && !needs;
    const full = isPlain ? scheduling : fingerprint([scheduling, priorities, nodeSelector, needs]);
    const text = full.length > LONGEST_SHARED_KEY ? digest(full) : full;
    return (this.cachedKey = { text, fullLength: full.length });
  }

  /** The same order, over any server. */
  get order(): Criteria {
    return (this.cachedOrder ??= this.terms === 0 ? this : new Criteria(this.scheduling, this.priorities));
  }

  /** As if the values that a strict call adds were on no list. */
  get anonymous(): Criteria {
    const { scheduling, priorities, nodeSelector, needs } = this;
    return (this.cachedAnonymous ??= new Criteria(scheduling, priorities, nodeSelector, needs && withoutValues(needs)));
  }

  matchesNode({ node }: Pick<Listing, 'node'>): boolean {
    return !this.nodeSelector || (node !== undefined && matchesLabels(this.nodeSelector, node.labels));
  }

  matchesNeeds({ server }: Listing): boolean {
    return !this.needs || meets(server, this.needs);
  }
}

/** One selector, with everything else in a call that decides what it matches and in which order. */
export class Query {
  private cachedKey: string | undefined;

  constructor(
    readonly selector: Selector,
    readonly criteria: Criteria,
    /** Among its call's selectors. */
    readonly position = 0,
  ) {}

  static allOf(request: AllocationRequest, { nodeSelector, strict }: CallOptions): Query[] {
    const { selectors, scheduling, priorities, actions } = request;
    const criteria = new Criteria(scheduling, priorities, nodeSelector, strict ? needsOf(actions) : undefined);
    return selectors.map((selector, position) => new Query(selector, criteria, position));
  }

  /** Equal for queries that have the same matches in the same order. */
  get key(): string {
    const { state, labels, counters, lists } = this.selector;
    return (this.cachedKey ??= `${state} ${this.criteria.key.text} ${formatRequirements(labels)} ${
      counters.size + lists.size === 0 ? '' : fingerprint([counters, lists])
    }`);
  }

  /** The most checks that `matches` makes. */
  get terms(): number {
    const { labels, counters, lists } = this.selector;
    return 1 + labels.length + counters.size + lists.size + this.criteria.terms;
  }

  get isLight(): boolean {
    return this.terms <= LIGHT_TERMS && this.key.length + this.criteria.key.fullLength <= LIGHT_KEY_LENGTH;
  }

  with(criteria: Criteria): Query {
    return new Query(this.selector, criteria, this.position);
  }

  /** The same order over a superset that many calls share: only the state and a few exact labels are kept. */
  broadened(): Query {
    const exact = this.selector.labels.filter(({ operator, values }) => operator === 'In' && values.size === 1);
    const selector = { ...this.selector, labels: exact.slice(0, LIGHT_TERMS), counters: NOTHING, lists: NOTHING };
    return new Query(selector, this.criteria.order);
  }

  /** The Node's readiness is not part of this, because whether it counts depends on all the other Nodes. */
  matches(listing: Listing): boolean {
    return (
      matchesSelector(listing.server, this.selector) &&
      isUsable(listing) &&
      this.criteria.matchesNode(listing) &&
      this.criteria.matchesNeeds(listing)
    );
  }
}
