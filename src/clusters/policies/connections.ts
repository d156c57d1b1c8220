import type { TlsOptions } from '../../protocol/types.js';
import { Connection } from '../../remote/connection.js';

/** Enough to get past one lost Pod. Any more would hold up the move to the next cluster. */
const ATTEMPTS = 2;

export interface Lease {
  readonly id: string;
  readonly connection: Connection;
  readonly openedAt: number;
  release(): void;
}

export const leaseId = (address: string, tls: TlsOptions): string => JSON.stringify([address, tls]);

/** Connections to other clusters. Policies with the same endpoint and certificates share one. */
export class Connections {
  private readonly open = new Map<
    string,
    { readonly connection: Connection; readonly openedAt: number; users: number }
  >();

  constructor(private readonly dnsServers: readonly string[] | undefined) {}

  /** Throws if the address or the certificates cannot be used. */
  lease(address: string, tls: TlsOptions, onStatus: () => void): Lease {
    const id = leaseId(address, tls);
    const shared = this.open.get(id) ?? {
      connection: new Connection({
        address,
        tls,
        maxAttempts: ATTEMPTS,
        waitForReady: false,
        // A forwarded call is never forwarded again.
        local: true,
        dnsServers: this.dnsServers,
      }),
      openedAt: performance.now(),
      users: 0,
    };
    this.open.set(id, shared);
    shared.users++;
    const { connection, openedAt } = shared;
    connection.balancer.listeners.add(onStatus);
    const release = () => {
      connection.balancer.listeners.delete(onStatus);
      if (--shared.users > 0) return;
      this.open.delete(id);
      void connection.close();
    };
    return { id, connection, openedAt, release };
  }
}
