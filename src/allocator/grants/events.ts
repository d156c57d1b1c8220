// The Kubernetes Events that follow a release, a lapse or the quiet time.
import type { Released } from '../../ledger/release.js';
import type { EndingCause } from '../../ledger/shutdown-guard.js';
import type { ServerEvent } from '../../store/store.js';

const LAPSES: Record<Released['outcome'], string> = {
  shutdown: 'Nothing confirmed its grant in time, so it was shut down',
  returned: 'Nothing confirmed a grant in time, so it was released',
  partial: 'Some players of a grant did not arrive in time, so their seats were released',
};

export const lapseEvent = (outcome: Released['outcome']): ServerEvent => ({
  type: 'Warning',
  reason: 'GrantLapsed',
  message: LAPSES[outcome],
});

export const releaseEvent = (outcome: Released['outcome']): ServerEvent => ({
  type: 'Normal',
  reason: 'Released',
  message: outcome === 'shutdown' ? 'Its grant was released, so it was shut down' : 'A grant was released',
});

const ENDINGS: Record<EndingCause, string> = {
  release: 'its last grant had been released',
  lapse: 'its last grant had lapsed',
  give_back: 'its last grant had been given back',
  empty_for: 'usher.dev/empty-for allows no longer',
};

export const endingEvent = (cause: EndingCause, emptyMs: number): ServerEvent => ({
  type: 'Normal',
  reason: 'Reclaimed',
  message: `Shut down after ${Math.round(emptyMs / 1000)} s with nobody on it: ${ENDINGS[cause]}`,
  isOwed: true,
});
