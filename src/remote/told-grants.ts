import type { RequestOf } from '../protocol/calls.js';

const KEYS_REMEMBERED = 10_000;

export interface ToldGrant<Each> {
  readonly cluster: Each;
  readonly gameServerName: string;
}

type Named = Pick<RequestOf<'GetGrant'>, 'namespace' | 'idempotencyKey'>;

const idOf = ({ namespace, idempotencyKey }: Named) => `${namespace} ${idempotencyKey}`;

/** What this client's callers were answered with. Another cluster may have a grant that is not theirs. */
export class ToldGrants<Each> {
  /** Oldest first. Null for a key that has been answered with two servers. */
  private readonly grants = new Map<string, ToldGrant<Each> | null>();

  get(key: Named): ToldGrant<Each> | undefined {
    return this.grants.get(idOf(key)) ?? undefined;
  }

  add(key: Named, grant: ToldGrant<Each>): void {
    const earlier = this.grants.get(idOf(key));
    const isSame = earlier?.cluster === grant.cluster && earlier.gameServerName === grant.gameServerName;
    this.grants.delete(idOf(key));
    this.grants.set(idOf(key), earlier === undefined || isSame ? grant : null);
    const [oldest = ''] = this.grants.keys();
    if (this.grants.size > KEYS_REMEMBERED) this.grants.delete(oldest);
  }
}
