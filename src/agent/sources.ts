import type { Socket } from 'node:net';
import { TokenBucket } from '../store/token-bucket.js';
import { ByteBudget, type Caller } from '../transport/exchange.js';
import type { Pods } from './pods.js';

const CONNECTIONS_PER_POD = 64;
const BYTES_HELD = 4 * 1024 * 1024;
const KEEP_ALIVE_MS = 15_000;
const REMEMBERED_FOR_MS = 10_000;

export interface Rate {
  readonly perSecond: number;
  readonly burst: number;
}

interface Source {
  connections: number;
  idleSince: number;
  readonly budget: ByteBudget;
  /** For calls whose Pod is not known yet. */
  readonly strangers: TokenBucket;
}

/** Limits for each source address, so that one Pod cannot use up what the node's other games need. */
export class Sources {
  private readonly byAddress = new Map<string, Source>();

  constructor(
    private readonly pods: Pods,
    private readonly rate: Rate,
  ) {}

  of({ address }: Caller): Source {
    const source = this.byAddress.get(address) ?? {
      connections: 0,
      idleSince: performance.now(),
      budget: new ByteBudget(BYTES_HELD),
      strangers: new TokenBucket(this.rate.perSecond, this.rate.burst),
    };
    this.byAddress.set(address, source);
    return source;
  }

  admit(caller: Caller, socket: Socket): boolean {
    const source = this.of(caller);
    if (source.connections >= CONNECTIONS_PER_POD * Math.max(1, this.pods.at(caller.address).length)) return false;
    // A Pod can vanish without closing its connections.
    socket.setKeepAlive(true, KEEP_ALIVE_MS);
    source.connections++;
    socket.once('close', () => {
      source.connections--;
      source.idleSince = performance.now();
    });
    return true;
  }

  sweep(): void {
    for (const [address, { connections, idleSince }] of this.byAddress) {
      if (connections === 0 && performance.now() - idleSince > REMEMBERED_FOR_MS) this.byAddress.delete(address);
    }
  }
}
