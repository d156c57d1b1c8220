import { NOTHING } from '../../base/collections.js';
import { detailBytesAtMost } from '../../ledger/pending.js';
import { formatRequirements } from '../../model/labels.js';
import { matchesSelector } from '../../model/matching.js';
import { fingerprint, type AllocationRequest, type CallOptions, type Selector } from '../../model/request.js';
import { needsOf } from '../../model/strict.js';
import { stepKeyOf } from '../../routing/steps.js';
import { Criteria } from './criteria.js';
import { isUsable, type Listing } from './listing.js';

/** Only a query within these gets a view of its own, since every change to a server is checked against every view. */
const LIGHT_TERMS = 32;
const LIGHT_KEY_LENGTH = 4096;
/** What a keyed grant takes in the ledger, beside its details. */
const ROW_BYTES = 512;

/** One selector, with everything else in a call that decides what it matches and in which order. */
export class Query {
  /** On the last selector that another cluster lets this one use: those after it. */
  cutOff: readonly Query[] = [];
  private cachedKey: string | undefined;
  private cachedStep: string | undefined;

  constructor(
    readonly selector: Selector,
    readonly criteria: Criteria,
    /** Among its call's selectors. */
    readonly position = 0,
    /** The part of its matches that comes first, if the call prefers the newest build. */
    readonly newest?: Query,
  ) {}

  static allOf(request: AllocationRequest, options: CallOptions): Query[] {
    const { nodeSelector, strict, prefersNewest, confirmWithinMs, confirmList, idempotencyKey, maxSelectors } = options;
    const { selectors, scheduling, priorities, actions } = request;
    // Rounded up, so that parties of different sizes share a view.
    const bytes = () => Math.ceil((ROW_BYTES + detailBytesAtMost(actions, options)) / 1024) * 1024;
    const mayShare = idempotencyKey !== undefined && selectors.some(({ state }) => state === 'Allocated');
    const filters = {
      nodeSelector,
      needs: strict ? needsOf(actions, confirmList) : undefined,
      pendingBytes: confirmWithinMs && bytes(),
      keyBytes: mayShare ? bytes() : undefined,
      isNewestOnly: undefined,
    };
    const criteria = new Criteria(scheduling, priorities, Object.values(filters).some(Boolean) ? filters : undefined);
    const newest = prefersNewest ? new Criteria(scheduling, priorities, { ...filters, isNewestOnly: true }) : undefined;
    const all = selectors.map(
      // The catalog tells one call's searches apart by their selector objects.
      (selector, at) => new Query(selector, criteria, at, newest && new Query({ ...selector }, newest, at)),
    );
    const usable = all.slice(0, maxSelectors);
    const last = usable.at(-1);
    if (last && usable.length < all.length) last.cutOff = all.slice(usable.length);
    return usable;
  }

  isInStepWith(next: Query | undefined): next is Query {
    return next !== undefined && this.step !== undefined && this.step === next.step;
  }

  private get step(): string | undefined {
    return (this.cachedStep ??= stepKeyOf(this.selector));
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
    return matchesSelector(listing.server, this.selector) && isUsable(listing) && this.criteria.passes(listing);
  }
}
