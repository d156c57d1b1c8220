// The key protocol for one call, with no clock and no I/O. KeyedCalls runs its effects. See docs/architecture.md.
//
//   looking -> grant -> answer, if the call is marked as its key's first
//      |         '-> awaitingWatch -> answer, if its grant came first
//      |                   '-> outranked -> pin the winner, and answer with that
//      |-> pin the winner, if the key has one
//      '-> tied: two grants turned up in one list, and their owners step back
import { unavailable, type UsherError } from '../../protocol/errors.js';
import { RECHECK_MS, UNDECIDED } from './key-index.js';

const TIED_FOR_MS = 3000;

const NOT_SHOWN = unavailable('the grant was stored, but the watch of GameServers does not show it');

export type KeyState =
  /** It has no grant of its own. */
  | { readonly name: 'looking' }
  | { readonly name: 'awaitingWatch' }
  /** Its own grant is not known to have come first. It is kept, in case the winner goes. */
  | { readonly name: 'outranked' }
  | { readonly name: 'tied'; readonly since: number };

/** What the replica knows at one moment. */
export interface KeyFacts {
  readonly now: number;
  /** "late": a new grant would not show in time. */
  readonly watch: 'current' | 'late' | 'listing' | { readonly failing: UsherError };
  /** The caller says that no other call has had this key. */
  readonly isFirst: boolean;
  /** "unseen": this replica has answered a first call, and the watch has yet to show its grant. */
  readonly winner: 'none' | 'unseen' | 'tied' | 'sameRequest' | 'otherRequest';
  /**
   * The call's own grant. "unrecorded": it was stored without the ledger. "passed": the watch is past its version, and
   * did not show it arriving first. "ended": its match is over.
   */
  readonly own: 'none' | 'unrecorded' | 'unseen' | 'first' | 'passed' | 'ended';
}

export type KeyEffect =
  /** "refuseIfHeld": the key is another request's, unless that grant has been released ahead of the watch. */
  | { readonly type: 'grant' | 'answer' | 'pin' | 'dropOwn' | 'refuseIfHeld' }
  /** Until the key's grants or the watch change, or for `ms`. */
  | { readonly type: 'wait'; readonly ms?: number }
  | { readonly type: 'refuse'; readonly error: UsherError };

export interface KeyStep {
  readonly state: KeyState;
  readonly effect: KeyEffect;
}

export const LOOKING: KeyState = { name: 'looking' };

export function step(state: KeyState, { now, isFirst, watch, winner, own }: KeyFacts): KeyStep {
  const stay = (effect: KeyEffect) => ({ state, effect });
  if (own === 'ended') return { state: LOOKING, effect: { type: 'dropOwn' } };
  // Without a ledger there is no key to wait for, and so no promise to keep.
  if (own === 'first' || own === 'unrecorded') return stay({ type: 'answer' });
  // A mark that is plainly false counts for nothing.
  if (isFirst && winner === 'none' && own !== 'passed') return stay({ type: own === 'none' ? 'grant' : 'answer' });
  if (own === 'unseen') return { state: { name: 'awaitingWatch' }, effect: { type: 'wait' } };
  if (typeof watch === 'object') return stay({ type: 'refuse', error: watch.failing });
  if (watch === 'listing' || winner === 'unseen') return stay({ type: 'wait' });

  switch (winner) {
    case 'otherRequest':
      return stay({ type: 'refuseIfHeld' });
    case 'sameRequest':
      return { state: own === 'none' ? LOOKING : { name: 'outranked' }, effect: { type: 'pin' } };
    case 'tied': {
      const tied = state.name === 'tied' ? state : ({ name: 'tied', since: now } as const);
      if (own !== 'none') return { state: tied, effect: { type: 'dropOwn' } };
      const isOver = now - tied.since > TIED_FOR_MS;
      return { state: tied, effect: isOver ? { type: 'refuse', error: UNDECIDED } : { type: 'wait', ms: RECHECK_MS } };
    }
    case 'none':
      // Whatever hid one grant would hide the next, and the call would work through the whole fleet.
      if (own !== 'none') return stay({ type: 'refuse', error: NOT_SHOWN });
      return { state: LOOKING, effect: { type: watch === 'late' ? 'wait' : 'grant' } };
  }
}
