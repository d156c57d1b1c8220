import type { SecureContext } from 'node:tls';
import { Metadata, status, type ClientReadableStream, type StatusObject } from '@grpc/grpc-js';
import { CLUSTER_HEADER } from './call-options.js';
import { Channel, headerIn, type Route } from './channel.js';
import { UNNAMED } from './clusters.js';
import { UsherError } from './errors.js';
import type { HealthCheckResponse__Output } from './generated/grpc/health/v1/HealthCheckResponse.js';
import { formatTarget } from './targets.js';
import { backoffMs } from './timing.js';
import { METHODS } from './wire.js';

const USHER_SERVICE = 'usher.v1.Usher';
const CONNECT_TIMEOUT_MS = 5000;
const PING_EVERY_MS = 1000;
const PING_TIMEOUT_MS = 2000;
const RECONNECT_BACKOFF = { firstMs: 100, longestMs: 2000 };

/** "unready" answers, but is draining or has not synced. */
export type BackendState = 'connecting' | 'serving' | 'unready' | 'down';

/** One allocator Pod. It watches the Pod's gRPC health, and pings it to notice one that died without a word. */
export class Backend {
  state: BackendState = 'connecting';
  /** Why it is down. */
  cause = '';
  /** Only Usher honours idempotency keys. */
  isUsher = false;
  /** The name that it last sent, or an empty one. Undefined until it has answered. */
  cluster: string | undefined;
  channel: Channel;
  private watch: ClientReadableStream<HealthCheckResponse__Output> | undefined;
  private timer: NodeJS.Timeout | undefined;
  private failures = 0;

  constructor(
    private readonly route: Route,
    private readonly context: () => SecureContext | undefined,
    private readonly changed: () => void,
  ) {
    this.channel = new Channel(route, context());
    this.watchHealth(USHER_SERVICE);
  }

  get address(): string {
    return formatTarget({ ...this.route.target, host: this.route.ip });
  }

  /** Calls under way finish on the old connection. */
  reconnect(): void {
    this.retire();
    this.channel = new Channel(this.route, this.context());
    this.watchHealth(USHER_SERVICE);
  }

  retire(): void {
    this.stopWatching();
    this.channel.retire();
  }

  private stopWatching(): void {
    const { watch } = this;
    this.watch = undefined;
    clearTimeout(this.timer);
    watch?.cancel();
  }

  private watchHealth(service: string): void {
    this.stopWatching();
    const watch = (this.watch = this.channel.stream(METHODS.watchHealth, { service }));
    let hasAnswered = false;
    this.after(CONNECT_TIMEOUT_MS, this.fail.bind(this, `no answer within ${CONNECT_TIMEOUT_MS / 1000} s`));

    watch.on('metadata', (headers: Metadata) => {
      if (this.watch === watch) this.cluster = headerIn(headers, CLUSTER_HEADER);
    });
    watch.on('data', (reply: HealthCheckResponse__Output) => {
      if (this.watch !== watch) return;
      hasAnswered = true;
      this.isUsher = service === USHER_SERVICE && reply.status !== 'SERVICE_UNKNOWN';
      const wasServing = this.state === 'serving';
      if (service && !this.isUsher) this.watchHealth('');
      else if (reply.status === 'SERVING') this.become('serving');
      else {
        this.become('unready');
        // Behind a load balancer, a new connection reaches another Pod. A listener may have closed the client by now.
        if (wasServing && this.watch === watch) this.reconnect();
      }
    });
    const ended = ({ code, details }: StatusObject) => {
      if (this.watch !== watch) return;
      // A stream that worked ends whenever its connection is aged out.
      if (hasAnswered) this.watchHealth(service);
      else if (code === status.UNIMPLEMENTED || code === status.NOT_FOUND) this.become('serving');
      else this.fail(details || 'the health check ended');
    };
    // Not "end", which can come before the status that explains it.
    watch.on('error', () => undefined).on('status', ended);
  }

  private become(state: 'serving' | 'unready'): void {
    this.state = state;
    this.cluster ??= UNNAMED;
    this.cause = '';
    this.failures = 0;
    this.after(PING_EVERY_MS, this.ping);
    this.changed();
  }

  // An RPC, because Agones ends the connection of a client that sends HTTP/2 pings this often.
  private readonly ping = (): void => {
    const { watch } = this;
    const sending = { metadata: new Metadata(), deadline: Date.now() + PING_TIMEOUT_MS };
    const done = (result: unknown) => {
      if (this.watch !== watch) return;
      if (!(result instanceof UsherError && result.code === 'DEADLINE_EXCEEDED')) this.after(PING_EVERY_MS, this.ping);
      else {
        const cause = `no answer to a health check within ${PING_TIMEOUT_MS / 1000} s`;
        // Without keys a call cannot be repeated elsewhere, so it may as well go on waiting.
        if (this.isUsher) this.channel.abandonCalls(`${this.address}: ${cause}`);
        this.fail(cause);
      }
    };
    this.channel.unary(METHODS.checkHealth, {}, sending).then(done, done);
  };

  private fail(cause: string): void {
    this.retire();
    this.state = 'down';
    this.cause = cause.replace(/^No connection established\. Last error: |\.? Resolution note:.*$/g, '').trim();
    this.after(backoffMs(this.failures++, RECONNECT_BACKOFF), this.reconnect.bind(this));
    this.changed();
  }

  private after(ms: number, action: () => void): void {
    clearTimeout(this.timer);
    this.timer = setTimeout(action, ms);
  }
}
