// The write protocol for one server, with no clock and no I/O. WriteQueue runs its effects.
//
//   idle -> (refreshing) -> queued -> sending -> a newer version, which shows whether the write landed -> idle
//                                        |-> backingOff ...... nothing can have landed; send again
//                                        |-> inDoubt ......... it may land yet; send again, on the same version
//                                        '-> awaitingVersion . a conflict; read the server -> outdated, if that fails
import { unavailable, type UsherError } from '../../protocol/errors.js';
import { backoffMs } from '../../protocol/timing.js';
import type { WriteOutcome } from '../../store/store.js';

const BACKOFF = { firstMs: 100, longestMs: 2000 };
const FAILURES_BEFORE_TELLING = 3;
/** Over an hour of trying. */
export const MOST_SENDS = 2000;
/** How long a read or the watch may take to bring the version that a conflict announced. */
const VERSION_PATIENCE_MS = 1000;
const OUTDATED_FOR_MS = 2000;

const THROTTLED = unavailable('the API server asked Usher to slow down');
const VERSION_UNSEEN = unavailable('a write may have been stored, and the GameServer cannot be read to find out');
const FALSE_CONFLICT = unavailable('the API server reports a conflict on a GameServer that has not changed');

/** How one batch of changes has fared. All its attempts are conditional on one version, so one lands at most. */
interface Attempts {
  readonly sends: number;
  readonly failures: number;
  /** One had an unknown outcome. Only a newer version, or the server's deletion, tells what became of it. */
  readonly mayHaveLanded: boolean;
  /** Set once that has gone on long enough to tell callers. */
  readonly trouble: UsherError | undefined;
}

type Writing = { readonly name: 'sending' | 'backingOff' | 'inDoubt' | 'awaitingVersion' } & Attempts;
export type WriteState = { readonly name: 'idle' | 'refreshing' | 'queued' | 'outdated' } | Writing;

export type WriteEvent =
  /** `isStale`: the known version has probably been overtaken. `turnInMs`: other replicas go first for this long. */
  | { readonly type: 'submitted'; readonly isStale: boolean; readonly turnInMs: number }
  /** The write limits allow a write. `isWanted` is false if no change is left to write. */
  | { readonly type: 'permitted'; readonly isWanted: boolean }
  /** "written" arrives as a newer version, and "gone" as a deletion. */
  | { readonly type: 'answered'; readonly outcome: Exclude<WriteOutcome, { kind: 'written' | 'gone' }> }
  | { readonly type: 'readEnded'; readonly isUnchanged: boolean }
  | { readonly type: 'timeUp' | 'newerVersion' | 'deleted' };

export type WriteEffect =
  | { readonly type: 'askPermit' | 'send' | 'read' | 'reconnect' }
  | { readonly type: 'setTimer'; readonly ms: number }
  /** Tells callers that the write will not land for this long. */
  | { readonly type: 'delay'; readonly error: UsherError; readonly ms: number }
  /** The batch ends: as the newer version shows, with an error, or with its outcome still unknown. */
  | { readonly type: 'settle' }
  | { readonly type: 'fail' | 'abandon'; readonly error: UsherError }
  /** These changes were not stored, and their callers choose again. */
  | { readonly type: 'loseAll' | 'loseQueued' };

export interface WriteStep {
  readonly state: WriteState;
  readonly effects: readonly WriteEffect[];
}

export const IDLE: WriteState = { name: 'idle' };
const UNTRIED: Attempts = { sends: 0, failures: 0, mayHaveLanded: false, trouble: undefined };

const to = (state: WriteState, ...effects: WriteEffect[]): WriteStep => ({ state, effects });
const sendIn = (ms: number): WriteEffect => (ms > 0 ? { type: 'setTimer', ms } : { type: 'askPermit' });

export const isWriting = (state: WriteState): state is Writing => 'sends' in state;

function resend(state: Writing, ms: number, ...effects: WriteEffect[]): WriteStep {
  return to({ ...state, name: state.mayHaveLanded ? 'inDoubt' : 'backingOff' }, ...effects, sendIn(ms));
}

/** A caller in doubt is told, but its change stays: moving it to another server could grant it twice. */
const tellTrouble = (error: UsherError): WriteEffect[] => [
  { type: 'loseQueued' },
  { type: 'delay', error, ms: Infinity },
];

function failed(state: Writing, error: UsherError, isFinal = false): WriteStep {
  const failures = state.failures + 1;
  const ms = state.failures === 0 ? 0 : backoffMs(state.failures - 1, BACKOFF, 0);
  if (!isFinal && failures < FAILURES_BEFORE_TELLING) return resend({ ...state, failures }, ms);
  if (!state.mayHaveLanded) return to(IDLE, { type: 'fail', error });
  const trouble = unavailable(error.message);
  return resend({ ...state, failures, trouble }, ms, ...tellTrouble(trouble));
}

function answered(state: Writing, outcome: Extract<WriteEvent, { type: 'answered' }>['outcome']): WriteStep {
  switch (outcome.kind) {
    case 'conflict':
      return to({ ...state, name: 'awaitingVersion' }, { type: 'read' }, { type: 'setTimer', ms: VERSION_PATIENCE_MS });
    case 'throttled':
      return resend(state, outcome.retryInMs, { type: 'delay', error: THROTTLED, ms: outcome.retryInMs });
    case 'rejected':
      return failed(state, outcome.error, true);
    case 'unsent':
    case 'unknown': {
      if (outcome.cause === undefined) return resend(state, 0);
      const error = unavailable(`the API server did not take the write: ${outcome.cause}`);
      return failed({ ...state, mayHaveLanded: state.mayHaveLanded || outcome.kind === 'unknown' }, error);
    }
  }
}

function permitted(attempts: Attempts, isWanted: boolean): WriteStep {
  // With nothing wanted, a write is still needed to shut out an attempt that may yet land.
  if (!isWanted && !attempts.mayHaveLanded) return to(IDLE, { type: 'settle' });
  if (attempts.sends >= MOST_SENDS) return to(IDLE, { type: 'abandon', error: attempts.trouble ?? THROTTLED });
  const { sends, failures, mayHaveLanded, trouble } = attempts;
  return to({ name: 'sending', sends: sends + 1, failures, mayHaveLanded, trouble }, { type: 'send' });
}

function versionIsLate(state: Writing): WriteStep {
  const reconnect: WriteEffect = { type: 'reconnect' };
  if (!state.mayHaveLanded) {
    return to({ name: 'outdated' }, reconnect, { type: 'loseAll' }, { type: 'setTimer', ms: OUTDATED_FOR_MS });
  }
  // The newer version may be this batch's own.
  const { state: next, effects } = failed(state, VERSION_UNSEEN);
  return to(next, reconnect, ...effects);
}

/** An event that means nothing in a state, such as a late reply, changes nothing. */
export function step(state: WriteState, event: WriteEvent): WriteStep {
  if (event.type === 'deleted') return to(IDLE, { type: 'loseAll' });
  if (event.type === 'newerVersion') {
    return state.name === 'refreshing' || state.name === 'queued' ? to(state) : to(IDLE, { type: 'settle' });
  }
  switch (state.name) {
    case 'idle':
      if (event.type !== 'submitted') break;
      return event.isStale
        ? to({ name: 'refreshing' }, event.turnInMs > 0 ? { type: 'setTimer', ms: event.turnInMs } : { type: 'read' })
        : to({ name: 'queued' }, sendIn(event.turnInMs));
    case 'refreshing':
      if (event.type === 'timeUp') return to(state, { type: 'read' });
      if (event.type === 'readEnded') return to({ name: 'queued' }, sendIn(0));
      break;
    case 'queued':
    case 'backingOff':
    case 'inDoubt':
      if (event.type === 'timeUp') return to(state, sendIn(0));
      if (event.type === 'permitted') return permitted(isWriting(state) ? state : UNTRIED, event.isWanted);
      break;
    case 'sending':
      if (event.type === 'answered') return answered(state, event.outcome);
      break;
    case 'awaitingVersion':
      if (event.type === 'timeUp') return versionIsLate(state);
      if (event.type === 'readEnded' && event.isUnchanged) return failed(state, FALSE_CONFLICT);
      break;
    case 'outdated':
      if (event.type === 'timeUp') return to(IDLE);
  }
  return to(state);
}
