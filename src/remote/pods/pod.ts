import type { SecureContext } from 'node:tls';
import { status, type ClientReadableStream, type Metadata, type StatusObject } from '@grpc/grpc-js';
import {
  CLUSTER_HEADER,
  CLUSTER_ID_HEADER,
  CLUSTER_SET_HEADER,
  KNOWN_CLUSTERS_HEADER,
  REPLICA_HEADER,
} from '../../protocol/call-options.js';
import type { HealthCheckResponse__Output } from '../../protocol/generated/grpc/health/v1/HealthCheckResponse.js';
import { backoffMs } from '../../protocol/timing.js';
import { headerIn } from '../codec/answers.js';
import { healthService } from '../codec/wire.js';
import { Channel, CHECK_EVERY_MS, MISSED_CHECK, type Route } from './channel.js';

/** The cluster name of Pods that send none, which are Agones allocators. */
export const UNNAMED = '';

const USHER_SERVICE = 'usher.v1.Usher';
const CONNECT_TIMEOUT_MS = 5000;
const RECONNECT_BACKOFF = { firstMs: 100, longestMs: 2000 };

/** "unready" answers, but is draining or has not synced. */
export type PodState = 'connecting' | 'serving' | 'unready' | 'down';

/** What a Pod says of itself and its cluster. Each is empty if it sends none. */
export interface Home {
  readonly name: string;
  readonly id: string;
  /** Equal for Pods that serve the same cluster set. */
  readonly set: string;
  readonly replica: string;
}

const homeIn = (headers?: Metadata): Home => ({
  name: headerIn(headers, CLUSTER_HEADER),
  id: headerIn(headers, CLUSTER_ID_HEADER),
  set: headerIn(headers, CLUSTER_SET_HEADER),
  replica: headerIn(headers, REPLICA_HEADER),
});

/** One allocator Pod. It watches the Pod's gRPC health, and pings it to notice one that died without a word. */
export class Pod {
  state: PodState = 'connecting';
  /** Why it is down. */
  cause = '';
  /** Only Usher honours idempotency keys. */
  isUsher = false;
  /** Undefined until it has answered. */
  home: Home | undefined;
  /** The other clusters that it last said it knows, in the form of its header. */
  knownClusters = '';
  readonly createdAt = performance.now();
  /** When it was last known to be serving. */
  servedAt = -Infinity;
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
    return this.channel.address;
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
    const watch = (this.watch = this.channel.stream(healthService().Watch, { service }));
    let hasAnswered = false;
    let home: Home | undefined;
    this.after(CONNECT_TIMEOUT_MS, this.takeForSilent.bind(this, `no answer within ${CONNECT_TIMEOUT_MS / 1000} s`));

    watch.on('metadata', (headers: Metadata) => {
      home = homeIn(headers);
      this.knownClusters = headerIn(headers, KNOWN_CLUSTERS_HEADER);
    });
    watch.on('data', (reply: HealthCheckResponse__Output) => {
      if (this.watch !== watch) return;
      // A Pod may learn its cluster only as it gets ready, and says so on a new stream.
      const isOutdated = hasAnswered && reply.status === 'SERVING' && this.isUsher && !home?.id;
      hasAnswered = true;
      this.home = home;
      this.isUsher = service === USHER_SERVICE && reply.status !== 'SERVICE_UNKNOWN';
      const wasServing = this.state === 'serving';
      if (service && !this.isUsher) this.watchHealth('');
      else if (isOutdated) this.watchHealth(service);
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
    this.home ??= homeIn();
    if (state === 'serving') this.servedAt = performance.now();
    this.cause = '';
    this.failures = 0;
    this.after(CHECK_EVERY_MS, this.ping);
    this.changed();
  }

  private readonly ping = (): void => {
    const { watch } = this;
    this.channel.check((isSilent, headers) => {
      if (this.watch !== watch) return;
      if (headers) this.knownClusters = headerIn(headers, KNOWN_CLUSTERS_HEADER);
      if (!isSilent && this.state === 'serving') this.servedAt = performance.now();
      if (isSilent) this.takeForSilent(MISSED_CHECK);
      else this.after(CHECK_EVERY_MS, this.ping);
    });
  };

  private takeForSilent(cause: string): void {
    this.channel.abandon(cause);
    this.fail(cause);
  }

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
