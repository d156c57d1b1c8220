import { digest } from '../../base/hash.js';
import { hasRoomForKey } from '../../ledger/annotation-room.js';
import { hasRoomForPending } from '../../ledger/pending.js';
import type { ClusterNode } from '../../model/game-server.js';
import { matchesLabels, type Requirement } from '../../model/labels.js';
import { fingerprint, type Priority, type Scheduling } from '../../model/request.js';
import { lacking, meets, withoutValues, type Needs } from '../../model/strict.js';
import { CALL_OPTIONS } from '../../protocol/call-options.js';
import type { Listing } from './listing.js';

const LONGEST_KEY = 256;

/** What a call's options ask of a server, as plain data. */
export interface Filters {
  readonly nodeSelector: readonly Requirement[] | undefined;
  readonly needs: Needs | undefined;
  /** The room that a pending grant takes in the ledger. */
  readonly pendingBytes: number | undefined;
  /** The same for any grant with a key, where the call may share a server. */
  readonly keyBytes: number | undefined;
  /** Only in the first of the two searches of a call that prefers the newest build. */
  readonly isNewestOnly: true | undefined;
}

export interface Check {
  /** For "no capacity". */
  readonly name: string;
  readonly terms: number;
  readonly passes: (listing: Listing) => boolean;
  /** What a server that fails it lacks altogether, if anything. */
  readonly lacks?: (listing: Listing) => string | undefined;
}

function nodeCheck(selector: readonly Requirement[]): Check {
  const verdicts = new WeakMap<ClusterNode, boolean>();
  const passes = ({ node }: Listing) => {
    if (node && !verdicts.has(node)) verdicts.set(node, matchesLabels(selector, node.labels));
    return node !== undefined && verdicts.get(node) === true;
  };
  return { name: CALL_OPTIONS.nodeSelector.header, terms: selector.length, passes };
}

const strictCheck = (needs: Needs): Check => ({
  name: CALL_OPTIONS.strict.header,
  terms: needs.counters.length + needs.lists.length,
  passes: ({ server }) => meets(server, needs),
  lacks: ({ server }) => lacking(server, needs),
});

const pendingCheck = (bytes: number): Check => ({
  name: 'the limit on pending grants',
  terms: 1,
  passes: ({ server }) => hasRoomForPending(server, bytes),
});

const keyCheck = (bytes: number): Check => ({
  name: 'the limit on keys',
  terms: 1,
  passes: ({ server }) => hasRoomForKey(server, bytes),
});

const NEWEST_CHECK: Check = {
  name: CALL_OPTIONS.prefersNewest.header,
  terms: 1,
  passes: ({ isOldBuild }) => !isOldBuild,
};

/** Views, the sieve and the explanation of "no capacity" all go by these. */
const checksOf = ({
  nodeSelector,
  needs,
  pendingBytes,
  keyBytes,
  isNewestOnly,
}: Filters): Record<keyof Filters, Check | undefined> => ({
  nodeSelector: nodeSelector && nodeCheck(nodeSelector),
  needs: needs && strictCheck(needs),
  pendingBytes: pendingBytes === undefined ? undefined : pendingCheck(pendingBytes),
  keyBytes: keyBytes === undefined ? undefined : keyCheck(keyBytes),
  isNewestOnly: isNewestOnly && NEWEST_CHECK,
});

/** What all the selectors of one call have in common. */
export class Criteria {
  readonly checks: readonly Check[];
  readonly terms: number;
  private cachedKey: { readonly text: string; readonly fullLength: number } | undefined;
  private cachedOrder: Criteria | undefined;
  private cachedAnonymous: Criteria | undefined;

  constructor(
    readonly scheduling: Scheduling,
    readonly priorities: readonly Priority[],
    readonly filters?: Filters,
  ) {
    this.checks = filters ? Object.values(checksOf(filters)).filter((check) => check !== undefined) : [];
    this.terms = this.checks.reduce((sum, { terms }) => sum + terms, 0);
  }

  /** Short however large the criteria are, because it is part of up to 1,000 queries' keys. */
  get key(): { readonly text: string; readonly fullLength: number } {
    if (this.cachedKey) return this.cachedKey;
    const { scheduling, priorities, filters, checks } = this;
    const isPlain = priorities.length + checks.length === 0;
    const full = isPlain ? scheduling : fingerprint([scheduling, priorities, filters]);
    return (this.cachedKey = { text: full.length > LONGEST_KEY ? digest(full) : full, fullLength: full.length });
  }

  /** The same order, over any server. */
  get order(): Criteria {
    return (this.cachedOrder ??= this.checks.length === 0 ? this : new Criteria(this.scheduling, this.priorities));
  }

  /** As if the values that a strict call adds were on no list. */
  get anonymous(): Criteria {
    const { scheduling, priorities, filters } = this;
    if (!filters?.needs) return this;
    const needs = withoutValues(filters.needs);
    return (this.cachedAnonymous ??= new Criteria(scheduling, priorities, { ...filters, needs }));
  }

  orderedBy(priorities: readonly Priority[]): Criteria {
    return new Criteria(this.scheduling, priorities, this.filters);
  }

  passes(listing: Listing): boolean {
    for (const check of this.checks) if (!check.passes(listing)) return false;
    return true;
  }
}
