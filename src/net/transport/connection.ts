import type { X509Certificate } from 'node:crypto';
import type { ServerResponse } from 'node:http';
import { constants, type ServerHttp2Session, type ServerHttp2Stream } from 'node:http2';
import type { Socket } from 'node:net';
import { TokenBucket } from '../../base/token-bucket.js';
import type { Caller } from './exchange.js';
import { CANCELS } from './session-options.js';

export interface ConnectionLimits {
  /** For a handshake, and for receiving one request. */
  readonly requestTimeoutMs: number;
  /** Infinity for none. */
  readonly idleTimeoutMs: number;
  readonly maxAgeMs: number;
  /** How long a closing connection is kept for calls that are past their deadline, or have none. */
  readonly graceMs: number;
}

const AGE_JITTER = 0.1;
/** Lets the last reply and the GOAWAY reach a client that does not hang up by itself. */
const LINGER_MS = 1000;
const PING_PATIENCE_MS = 1000;
/** HTTP/2 also counts the cancels that cross a reply, which do not show here. */
const SHARE_OF_CANCELS_SEEN = 0.6;

/** One admitted connection's lifetime: it is closed when slow, idle or old, and without cutting a call short. */
export class Connection {
  private session: ServerHttp2Session | undefined;
  private readonly streams = new Map<ServerHttp2Stream, number>();
  private readonly endlessStreams = new Set<ServerHttp2Stream>();
  private readonly responses = new Set<ServerResponse>();
  private readonly retireAt: number;
  private readonly cancels = new TokenBucket(
    CANCELS.perSecond * SHARE_OF_CANCELS_SEEN,
    CANCELS.burst * SHARE_OF_CANCELS_SEEN,
  );
  private hasSpoken = false;
  private hasSentGoaway = false;
  private activeAt = performance.now();
  private latestDeadline = 0;
  private retiredAt: number | undefined;
  private closingSince: number | undefined;

  constructor(
    private readonly socket: Socket,
    readonly caller: Caller,
    readonly chain: readonly X509Certificate[],
    private readonly limits: ConnectionLimits,
  ) {
    // Jitter keeps clients that connected together from all coming back together.
    this.retireAt = this.activeAt + limits.maxAgeMs * (1 + AGE_JITTER * (2 * Math.random() - 1));
  }

  useSession(session: ServerHttp2Session): void {
    this.session = session;
    session.once('remoteSettings', () => (this.hasSpoken = true));
  }

  trackStream(stream: ServerHttp2Stream, isEndless: boolean): void {
    if (isEndless) this.endlessStreams.add(stream);
    else this.streams.set(stream, performance.now());
    stream.on('aborted', this.cancelled);
    stream.on('close', () => {
      if (!this.streams.delete(stream)) this.endlessStreams.delete(stream);
      this.activeAt = performance.now();
    });
  }

  trackResponse(response: ServerResponse): void {
    this.hasSpoken = true;
    this.responses.add(response);
    if (performance.now() >= this.retireAt) this.retire();
    if (this.retiredAt !== undefined) response.shouldKeepAlive = false;
    response.once('close', () => {
      this.responses.delete(response);
      this.activeAt = performance.now();
    });
  }

  /** A call has begun that may take this long. */
  allowCall(ms: number | undefined): void {
    if (ms) this.latestDeadline = Math.max(this.latestDeadline, performance.now() + ms);
  }

  /** The socket now belongs to another protocol, which ends it when it likes. */
  upgrade(): void {
    this.hasSpoken = true;
    this.activeAt = Infinity;
  }

  /** Takes no new calls, and closes once those under way are answered. */
  retire(): void {
    if (this.retiredAt !== undefined) return;
    this.retiredAt = performance.now();
    for (const response of this.responses) response.shouldKeepAlive = false;
    // A GOAWAY refuses the calls that are still unread, and gRPC repeats such a call only once. Node cannot announce
    // one in advance, so a ping's round trip brings them in first.
    if (!this.session || this.session.destroyed) this.close();
    // Node 26 aborts if a stream that awaits its trailers is closed from within this callback.
    else this.session.ping(() => setImmediate(this.close));
  }

  destroy(): void {
    this.session?.destroy();
    this.socket.destroy();
  }

  sweep(now: number): void {
    const { requestTimeoutMs, idleTimeoutMs, graceMs } = this.limits;
    const isBusy = this.streams.size + this.responses.size > 0;
    for (const [stream, openedAt] of this.streams) {
      if (now - openedAt < requestTimeoutMs) break;
      if (!stream.state.remoteClose) stream.close(constants.NGHTTP2_CANCEL);
    }
    if (this.retiredAt !== undefined) {
      if (now - this.retiredAt > PING_PATIENCE_MS) this.close();
      const isDone = !isBusy && now - Math.max(this.closingSince ?? now, Math.min(now, this.activeAt)) > LINGER_MS;
      const isLate = now - this.retiredAt > graceMs && now - this.latestDeadline > LINGER_MS;
      if (isDone || isLate) this.destroy();
    } else if (!this.hasSpoken) {
      if (now - this.activeAt > requestTimeoutMs) this.destroy();
    } else if (!isBusy && this.endlessStreams.size === 0 && now - this.activeAt > idleTimeoutMs) this.retire();
    // HTTP/1.1 has no GOAWAY, so it is retired by a reply's "Connection: close", which cannot cross a request.
    else if (this.session && now >= this.retireAt) this.retire();
  }

  /** An orderly GOAWAY lifts the limit on cancels. It cannot wait, because the next thousand may be in the same packet. */
  private readonly cancelled = (): void => {
    if (this.hasSentGoaway || this.cancels.take() || this.session?.destroyed !== false) return;
    this.hasSentGoaway = true;
    this.session.goaway();
    this.retire();
  };

  private readonly close = (): void => {
    if (this.closingSince !== undefined) return;
    this.closingSince = performance.now();
    this.session?.close();
    for (const stream of this.endlessStreams) stream.close(constants.NGHTTP2_CANCEL);
    if (!this.session && this.responses.size === 0) this.socket.end();
  };
}
