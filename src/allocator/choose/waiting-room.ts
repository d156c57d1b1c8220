import sortedBtree from 'sorted-btree';
import { idOf } from '../../model/game-server.js';
import type { CallState } from '../call-state.js';
import type { Inventory } from '../inventory/inventory.js';
import type { Entry } from '../inventory/listing.js';
import type { Query } from '../inventory/query.js';
import { SelectorIndex } from '../inventory/selector-index.js';

const BTree = sortedBtree.default;
type ByArrival<T> = InstanceType<typeof BTree<number, T>>;

const LONGEST_TURN_MS = 20;

interface WaitingCall {
  readonly state: CallState;
  readonly tryClaim: () => void;
  readonly groups: ReadonlySet<Group>;
}

/** The calls that have one query among theirs. */
interface Group {
  readonly key: string;
  readonly namespace: string;
  readonly query: Query;
  readonly waitingCalls: ByArrival<WaitingCall>;
  /** While it is hopeful: no entry in `offered` before this one is a match. */
  nextOffer: number | undefined;
}

/**
 * Calls without a match that asked to wait for one, or that must await a write's outcome. First come, first served.
 * A changed server is checked only against the queries that it might match, and each query once for all its calls.
 */
export class WaitingRoom {
  private readonly groups = new Map<string, Group>();
  private readonly indexes = new Map<string, SelectorIndex<Group>>();
  /** The servers that have become a match for some group, since all were last served. */
  private offered: Entry[] = [];
  /** Groups that one of those may match, under their first caller's arrival or an earlier one. */
  private readonly hopeful: ByArrival<Group[]> = new BTree();
  /** Calls that look again when a write queue has made progress. */
  private readonly blocked = new Map<object, Set<WaitingCall>>();
  private unblocked: WaitingCall[] = [];
  private isServingSoon = false;

  constructor(private readonly inventory: Inventory) {}

  /** Resolves once a match has appeared and `tryClaim` was called, or there is another reason to look at the call again. */
  async wait(state: CallState, until: { ms?: number; blocker?: object }, tryClaim: () => void): Promise<void> {
    const { ms, blocker } = until;
    const groups = new Set(state.queries.map((query) => this.groupOf(state.namespace, query)));
    const waitingCall = { state, tryClaim, groups };
    for (const { waitingCalls } of groups) waitingCalls.set(state.arrival, waitingCall);
    if (blocker) this.blocked.set(blocker, (this.blocked.get(blocker) ?? new Set<WaitingCall>()).add(waitingCall));

    await state.pause(ms);
    this.leave(waitingCall);
    if (blocker) this.blocked.get(blocker)?.delete(waitingCall);
  }

  /** Without an entry, any server may have become a match. */
  offer(entry: Entry | undefined): void {
    if (!entry) {
      for (const { waitingCalls } of this.groups.values())
        for (const each of waitingCalls.values()) this.unblocked.push(each);
      this.serveSoon();
      return;
    }
    const { listing } = entry;
    let isWanted = false;
    for (const group of this.indexes.get(listing.server.namespace)?.candidatesFor(listing.server) ?? []) {
      if (group.nextOffer === undefined) {
        if (!this.inventory.offers(listing, group.query)) continue;
        group.nextOffer = this.offered.length;
        this.hope(group);
      }
      isWanted = true;
    }
    if (!isWanted) return;
    this.offered.push(entry);
    this.serveSoon();
  }

  unblock(blocker: object): void {
    for (const waitingCall of this.blocked.get(blocker) ?? []) this.unblocked.push(waitingCall);
    if (this.blocked.delete(blocker)) this.serveSoon();
  }

  /** Gives waiting calls the matches that have appeared. A new call runs this first, so that it cannot jump the queue. */
  serve(): void {
    const endsAt = this.hopeful.size > 0 ? performance.now() + LONGEST_TURN_MS : 0;
    for (let arrival; (arrival = this.hopeful.minKey()) !== undefined;) {
      if (performance.now() > endsAt) {
        this.serveSoon();
        return;
      }
      const groups = this.hopeful.get(arrival) ?? [];
      const group = groups.pop();
      if (groups.length === 0) this.hopeful.delete(arrival);
      if (group) this.serveFirstOf(group, arrival);
    }
    if (this.offered.length > 0) this.offered = [];
    if (this.unblocked.length === 0) return;
    for (const { state } of this.unblocked.splice(0).sort((a, b) => a.state.arrival - b.state.arrival)) state.wake();
  }

  private serveFirstOf(group: Group, arrival: number): void {
    const waitingCall = group.waitingCalls.get(arrival);
    if (group.waitingCalls.size === 0 || !this.hasOffer(group)) group.nextOffer = undefined;
    else {
      if (waitingCall && group.waitingCalls.minKey() === arrival) {
        // One that cannot use the match, such as after a refusal there, makes way and joins again.
        if (waitingCall.state.isLive()) waitingCall.tryClaim();
        this.leave(waitingCall);
        waitingCall.state.wake();
      }
      this.hope(group);
    }
  }

  private hasOffer(group: Group): boolean {
    const { inventory, offered } = this;
    for (let at = group.nextOffer ?? 0, entry; (entry = offered[at]); group.nextOffer = ++at) {
      const { listing } = entry;
      const isMatch = listing.server.namespace === group.namespace && inventory.offers(listing, group.query);
      if (isMatch && inventory.get(idOf(listing.server)) === entry) return true;
    }
    return false;
  }

  private hope(group: Group): void {
    const arrival = group.waitingCalls.minKey() ?? 0;
    const groups = this.hopeful.get(arrival);
    if (groups) groups.push(group);
    else this.hopeful.set(arrival, [group]);
  }

  private groupOf(namespace: string, query: Query): Group {
    const key = `${namespace} ${query.key}`;
    let group = this.groups.get(key);
    if (group) return group;
    this.groups.set(key, (group = { key, namespace, query, waitingCalls: new BTree(), nextOffer: undefined }));
    const index = this.indexes.get(namespace) ?? new SelectorIndex<Group>();
    this.indexes.set(namespace, index);
    index.add(group, query.selector);
    return group;
  }

  private leave(waitingCall: WaitingCall): void {
    const { namespace, arrival } = waitingCall.state;
    const index = this.indexes.get(namespace);
    for (const group of waitingCall.groups) {
      if (!group.waitingCalls.delete(arrival) || group.waitingCalls.size > 0) continue;
      this.groups.delete(group.key);
      index?.delete(group);
    }
    if (index?.size === 0) this.indexes.delete(namespace);
  }

  /** Not at once, so that calls which have just lost a race, and came earlier, choose first. */
  private serveSoon(): void {
    if (this.isServingSoon) return;
    this.isServingSoon = true;
    setImmediate(() => {
      this.isServingSoon = false;
      this.serve();
    });
  }
}
