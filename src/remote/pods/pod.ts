import type { SecureContext } from 'node:tls';
import { status, type ClientReadableStream, type Metadata, type StatusObject } from '@grpc/grpc-js';
import {
  CLUSTER_HEADER,
  CLUSTER_ID_HEADER,
  CLUSTER_SET_HEADER,
  DRAINED_HEADER,
  OUT_OF_REACH_MS,
  PRIORITY_HEADER,
  REGION_HEADER,
  REPLICA_HEADER,
  SEEN_CLUSTERS_HEADER,
} from '../../protocol/call-options.js';
import type { HealthCheckResponse__Output } from '../../protocol/generated/grpc/health/v1/HealthCheckResponse.js';
import { backoffMs } from '../../protocol/timing.js';
import type { Place } from '../../routing/rank.js';
import { headerIn } from '../codec/answers.js';
import { healthService } from '../codec/wire.js';
import { Channel, CHECK_EVERY_MS, CHECK_TIMEOUT_MS, MISSED_CHECK, type Route } from './channel.js';
import { isHangUp, probeTls } from './tls-probe.js';

/** The cluster name of Pods that send none, which are Agones allocators. */
export const UNNAMED = '';

const USHER_SERVICE = 'usher.v1.Usher';
const CONNECT_TIMEOUT_MS = 5000;
const NO_ANSWER = `no answer within ${CONNECT_TIMEOUT_MS / 1000} s`;
const RECONNECT_BACKOFF = { firstMs: 100, longestMs: 2000 };
/** While calls wait for it, the end of a blip must be noticed at once. */
const BLIP_BACKOFF = { ...RECONNECT_BACKOFF, longestMs: 250 };
/** The time that it takes to notice it, which must not count as part of the blip. */
const RETURN_NOTICED_MS = 400;
/** Of this many failures in a row, the second is probed. One alone is usually a Pod that is leaving. */
const FAILURES_PER_PROBE = 4;

/** "unready" answers, but is draining or has not synced. */
export type PodState = 'connecting' | 'serving' | 'unready' | 'down';

/** What a Pod says of itself and its cluster. Each is empty if it sends none. */
export interface Home {
  readonly name: string;
  readonly id: string;
  /** Equal for Pods that serve the same cluster set. */
  readonly set: string;
  readonly replica: string;
  readonly place: Place;
}

const homeIn = (headers?: Metadata): Home => ({
  name: headerIn(headers, CLUSTER_HEADER),
  id: headerIn(headers, CLUSTER_ID_HEADER),
  set: headerIn(headers, CLUSTER_SET_HEADER),
  replica: headerIn(headers, REPLICA_HEADER),
  place: {
    region: headerIn(headers, REGION_HEADER) || headerIn(headers, CLUSTER_HEADER),
    priority: Number(headerIn(headers, PRIORITY_HEADER)) || 0,
  },
});

/** One allocator Pod. It watches the Pod's gRPC health, and pings it to notice one that died without a word. */
export class Pod {
  state: PodState = 'connecting';
  /** It is down for a mistake in TLS, which waiting will not mend. */
  mistake: string | undefined;
  /** Only Usher honours idempotency keys. */
  isUsher = false;
  /** Undefined until it has answered. */
  home: Home | undefined;
  /** The other clusters that it last said it knows, in the form of its header. */
  seenClusters = '';
  /** It last said that its cluster is draining, and has no match left. */
  isDrained = false;
  readonly createdAt = performance.now();
  channel: Channel;
  private watch: ClientReadableStream<HealthCheckResponse__Output> | undefined;
  private timer: NodeJS.Timeout | undefined;
  private failures = 0;
  private lastFailure = '';
  private suspicion: string | undefined;
  private probing: AbortController | undefined;
  private stoppedServingAt = -Infinity;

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

  /** Why it is down. */
  get cause(): string {
    return this.state === 'down' ? (this.suspicion ?? this.lastFailure) : '';
  }

  /** The latest time at which it may have been serving. */
  get servedAt(): number {
    return this.state === 'serving' ? performance.now() : this.stoppedServingAt;
  }

  /** Calls under way finish on the old connection. */
  reconnect(): void {
    this.retire();
    this.channel = new Channel(this.route, this.context());
    this.watchHealth(USHER_SERVICE);
  }

  /** The client's certificates have changed, so what was found with the old ones no longer holds. */
  renew(): void {
    this.forgetFailures();
    this.reconnect();
  }

  close(): void {
    this.forgetFailures();
    this.retire();
  }

  private retire(): void {
    this.stopWatching();
    this.channel.retire();
  }

  private forgetFailures(): void {
    this.probing?.abort();
    this.mistake = this.suspicion = undefined;
    this.failures = 0;
  }

  /** False if its result is no longer wanted. */
  private async probe(): Promise<boolean> {
    this.probing?.abort();
    const { signal } = (this.probing = new AbortController());
    const mistake = await probeTls(this.route, this.context(), signal);
    if (signal.aborted) return false;
    this.suspicion = mistake;
    // Where the client was once let in, a hang-up is more likely a proxy's, whose backend is away.
    this.mistake = isHangUp(mistake) && this.home ? undefined : mistake;
    return true;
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
    this.after(CONNECT_TIMEOUT_MS, this.takeForSilent.bind(this, NO_ANSWER, CONNECT_TIMEOUT_MS));

    watch.on('metadata', (headers: Metadata) => {
      home = homeIn(headers);
      this.hear(headers);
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
      else void this.failOnceProbed(details || 'the health check ended');
    };
    // Not "end", which can come before the status that explains it.
    watch.on('error', () => undefined).on('status', ended);
  }

  private become(state: 'serving' | 'unready'): void {
    this.stoppedServingAt = this.servedAt;
    this.state = state;
    this.home ??= homeIn();
    this.forgetFailures();
    this.after(CHECK_EVERY_MS, this.ping);
    this.changed();
  }

  private readonly ping = (): void => {
    const { watch } = this;
    this.channel.check((isSilent, headers) => {
      if (this.watch !== watch) return;
      if (headers) this.hear(headers);
      if (isSilent) this.takeForSilent(MISSED_CHECK, CHECK_TIMEOUT_MS);
      else this.after(CHECK_EVERY_MS, this.ping);
    });
  };

  private hear(headers: Metadata): void {
    this.seenClusters = headerIn(headers, SEEN_CLUSTERS_HEADER);
    this.isDrained = headerIn(headers, DRAINED_HEADER) === 'true';
  }

  /** A caller that does not wait for a Pod is told at the first failure, so that one must have its cause. */
  private async failOnceProbed(cause: string): Promise<void> {
    if (this.state === 'connecting') {
      this.retire();
      if (!(await this.probe())) return;
    }
    this.fail(cause);
  }

  private takeForSilent(cause: string, silentMs: number): void {
    this.channel.abandon(cause);
    this.fail(cause, silentMs);
  }

  private fail(cause: string, silentMs = -RETURN_NOTICED_MS): void {
    this.retire();
    if (this.state === 'serving') this.stoppedServingAt = performance.now() - silentMs;
    const backoff = performance.now() - this.stoppedServingAt < OUT_OF_REACH_MS ? BLIP_BACKOFF : RECONNECT_BACKOFF;
    this.state = 'down';
    if (this.failures % FAILURES_PER_PROBE === 1)
      void this.probe().then((isNews) => {
        if (isNews) this.changed();
      });
    this.lastFailure = cause.replace(/^No connection established\. Last error: |\.? Resolution note:.*$/g, '').trim();
    this.after(backoffMs(this.failures++, backoff), this.reconnect.bind(this));
    this.changed();
  }

  private after(ms: number, action: () => void): void {
    clearTimeout(this.timer);
    this.timer = setTimeout(action, ms);
  }
}
