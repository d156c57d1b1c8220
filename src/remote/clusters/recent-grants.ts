import type { GrantRequest } from '../../protocol/types.js';
import type { PodGroup } from '../pods/pod-groups.js';

const KEYS_REMEMBERED = 10_000;

export interface GrantPlace {
  readonly cluster: PodGroup;
  readonly gameServerName: string;
}

const idOf = ({ namespace, idempotencyKey }: GrantRequest) => `${namespace} ${idempotencyKey}`;

/** What this client's callers were answered with. Another cluster may have a grant that is not theirs. */
export class RecentGrants {
  /** Oldest first. */
  private readonly places = new Map<string, GrantPlace>();

  get(grant: GrantRequest): GrantPlace | undefined {
    return this.places.get(idOf(grant));
  }

  set(grant: GrantRequest, place: GrantPlace): void {
    this.places.delete(idOf(grant));
    this.places.set(idOf(grant), place);
    const [oldest = ''] = this.places.keys();
    if (this.places.size > KEYS_REMEMBERED) this.places.delete(oldest);
  }
}
