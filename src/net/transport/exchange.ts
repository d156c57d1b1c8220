import type { X509Certificate } from 'node:crypto';
import type { IncomingHttpHeaders } from 'node:http';
import type { ClientIdentity } from '../tls/identity.js';

/** The other end of one connection. */
export interface Caller {
  readonly address: string;
  readonly identity: ClientIdentity | undefined;
  /** The certificates that it showed, if it is connected to this replica. */
  readonly chain?: readonly X509Certificate[];
  /** A Kubernetes user, whom an API server has authorised to create a GameServerAllocation. */
  readonly user?: string | undefined;
}

export const APIS = ['grpc', 'rest', 'kubernetes'] as const;

/** One call, whichever transport carries it. */
export interface Exchange {
  readonly api: (typeof APIS)[number];
  readonly headers: IncomingHttpHeaders;
  readonly caller: Caller;
  /** On the clock of `performance.now()`. */
  readonly receivedAt: number;
  /** How much of its time the call and its reply spend on the way, if that is known. */
  readonly transitMs?: number | undefined;
  /** Aborted if the caller leaves before the reply. */
  readonly signal: AbortSignal;
  /** What is added here is sent with the reply. */
  readonly replyHeaders: Record<string, string>;
  /** How much of the request has been read. A compressed one counts at its full size. */
  requestBytes(): number;
  /** Whether a reply could still be sent. */
  isOpen(): boolean;
  /** To be called before the reply. `tell` is called if it becomes certain that the reply never left. */
  onUnsent(tell: () => void): void;
}

/** Bounds the request bytes that are held at once, over all connections. */
export class ByteBudget {
  private held = 0;

  constructor(private readonly limit: number) {}

  /** The bytes count until they are released, also when this returns false. */
  hold(bytes: number): boolean {
    this.held += bytes;
    return this.held <= this.limit;
  }

  release(bytes: number): void {
    this.held -= bytes;
  }
}
