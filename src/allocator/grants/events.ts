// The Kubernetes Events that follow a release or a lapse.
import type { Released } from '../../ledger/release.js';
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
