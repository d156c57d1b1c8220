import { isIP } from 'node:net';
import { OUT_OF_REACH_MS } from '../../protocol/call-options.js';
import { invalid, messageOf } from '../../protocol/errors.js';
import { formatTarget, parseTarget, resolverFor, type Target } from '../../protocol/targets.js';
import type { ClientOptions, SilentAddress } from '../../protocol/types.js';
import type { CallContext } from '../../routing/cluster.js';
import { orderForKey } from '../../routing/key-order.js';
import { Pod, UNNAMED } from './pod.js';
import type { PodGroup, PodGroups } from './pod-groups.js';
import { TlsSource } from './tls.js';
import { TokenSource } from './token.js';

const DEFAULT_REFRESH_MS = 3000;
const SOONEST_REFRESH_MS = 250;
/** How long an address that turns up late gets to name its cluster. It is seldom more than a new Pod of a known one. */
const HANDSHAKE_MS = 250;

interface Lookup {
  readonly target: Target;
  readonly pods: Map<string, Pod>;
  state: 'unresolved' | 'resolved' | { readonly cause: string };
  isRunning: boolean;
}

/** Which Pods a call is for. */
export interface Aim extends Pick<CallContext, 'seed'> {
  readonly cluster?: PodGroup | undefined;
}

export interface ClientStatus {
  /** "up" while any address is serving. */
  readonly state: 'connecting' | 'up' | 'down';
  /** Why it is down. */
  readonly cause: string;
  /** Whether the serving addresses are Usher, which honours idempotency keys, and not Agones. */
  readonly isUsher: boolean;
}

function neverAnswered({ pods }: Lookup): Pod[] {
  // A name often gives the same hosts in both IP families, of which only one can be reached.
  const families = new Set([...pods].flatMap(([ip, { home }]) => (home ? isIP(ip) : [])));
  return [...pods].flatMap(([ip, pod]) => (!pod.home && (families.size === 0 || families.has(isIP(ip))) ? pod : []));
}

function silentIn(lookup: Lookup): SilentAddress[] {
  const { target, state, pods } = lookup;
  if (pods.size === 0)
    return [{ address: formatTarget(target), cause: typeof state === 'string' ? 'not resolved yet' : state.cause }];
  return neverAnswered(lookup).map(({ address, cause }) => ({ address, cause: cause || 'no answer yet' }));
}

/** Keeps a Pod for every address that the targets resolve to, and hands them out in turn. */
export class Balancer<Group extends PodGroup = PodGroup> {
  readonly listeners = new Set<() => void>();
  readonly token: TokenSource | undefined;
  isClosed = false;
  pods: readonly Pod[] = [];
  private readonly lookups: Lookup[];
  private readonly tls: TlsSource | undefined;
  private readonly resolve: (host: string) => Promise<string[]>;
  private readonly timer: NodeJS.Timeout;
  /** For each cluster, and for all Pods together. */
  private readonly turns = new WeakMap<object, number>();
  private firstAnswerAt: number | undefined;
  private readonly createdAt = performance.now();
  private refreshedAt = 0;

  constructor(
    private readonly options: ClientOptions,
    readonly clusters: PodGroups<Group>,
  ) {
    const targets = [options.address].flat().map((address) => parseTarget(address));
    if (targets.length === 0) throw invalid('address', 'is required');
    if ((options.tls as unknown) === undefined) throw invalid('tls', 'is required; pass false for plaintext');
    this.lookups = targets.map((target) => ({ target, pods: new Map(), state: 'unresolved', isRunning: false }));
    this.tls = options.tls ? new TlsSource(options.tls) : undefined;
    this.token = options.token === undefined ? undefined : new TokenSource(options.token);
    this.resolve = resolverFor(options.dnsServers);
    this.timer = setInterval(this.refresh.bind(this), options.refreshMs ?? DEFAULT_REFRESH_MS);
    this.refresh();
  }

  get status(): ClientStatus {
    const serving = this.pods.filter(({ state }) => state === 'serving');
    if (serving.length > 0) return { state: 'up', cause: '', isUsher: serving.every(({ isUsher }) => isUsher) };
    const { isConnecting } = this;
    const causes = [
      ...[this.tls?.problem ?? []].flat(),
      ...this.lookupFailures,
      ...this.pods.map(({ address, cause }) => `${address}: ${cause || 'not ready'}`),
    ];
    return {
      state: isConnecting ? 'connecting' : 'down',
      cause: isConnecting ? '' : causes.join('; '),
      isUsher: false,
    };
  }

  /** Those that have never answered, so that nothing is known of their cluster. */
  get silentAddresses(): SilentAddress[] {
    return this.lookups.flatMap(silentIn);
  }

  /** How much longer a call that depends on knowing every cluster should wait. */
  get discoveryMsLeft(): number {
    const isResolving = this.lookups.some(({ state }) => state === 'unresolved');
    if (!isResolving && this.pods.every(({ home }) => home)) return 0;
    // Agones allocators count as one cluster, however many more answer.
    if (this.clusters.known.length === 1 && this.clusters.known[0]?.name === UNNAMED) return 0;
    const newcomers = this.lookups.flatMap(neverAnswered);
    if (newcomers.length === 0 && !isResolving) return 0;
    const end = Math.max(this.startUpEndsAt, ...newcomers.map(({ createdAt }) => createdAt + HANDSHAKE_MS));
    return Math.max(0, end - performance.now());
  }

  /** Until then, an address that has never answered may be a cluster in a blip. */
  get startUpEndsAt(): number {
    return (this.firstAnswerAt ?? this.createdAt) + OUT_OF_REACH_MS;
  }

  /** Why the client certificate would be refused, if its dates tell. */
  get certificateProblem(): string | undefined {
    return this.tls?.problem;
  }

  /** Every address fails for a mistake in TLS. */
  get isMistaken(): boolean {
    return (
      this.lookups.every(({ pods }) => pods.size > 0) &&
      this.pods.every(({ state, mistake }) => state === 'down' && mistake)
    );
  }

  /** Why names do not resolve. */
  get lookupFailures(): string[] {
    return this.lookups.flatMap(({ state }) => (typeof state === 'string' ? [] : [state.cause]));
  }

  /** Any Pod answers for all the clusters, so the client has nothing to do about them. */
  get leavesToSet(): boolean {
    return this.options.local !== true && this.clusters.isOneSet;
  }

  get isConnecting(): boolean {
    return (
      this.lookups.some(({ state }) => state === 'unresolved') || this.pods.some(({ state }) => state === 'connecting')
    );
  }

  /** The next serving pod, preferably one not yet tried. An unready one is a last resort: a draining Pod still serves. */
  pick(tried: ReadonlySet<Pod>, isEligible: (pod: Pod) => boolean, { cluster, seed }: Aim): Pod | undefined {
    for (const wanted of ['serving', 'unready']) {
      if (wanted === 'unready' && this.status.state === 'connecting') return undefined;
      const usable = this.podsIn(cluster).filter((pod) => pod.state === wanted && isEligible(pod));
      const fresh = tried.size > 0 ? usable.filter((pod) => !tried.has(pod)) : usable;
      const choices = fresh.length > 0 ? fresh : usable;
      if (choices.length === 0) continue;
      if (seed !== undefined)
        return orderForKey(
          choices.map((pod) => ({ name: pod.address, pod })),
          seed,
        )[0]?.pod;
      const turn = this.turns.get(cluster ?? this) ?? Math.floor(Math.random() * 1024);
      this.turns.set(cluster ?? this, turn + 1);
      return choices[turn % choices.length];
    }
    return undefined;
  }

  hasServingBesides(tried: ReadonlySet<Pod>, cluster?: PodGroup): boolean {
    return this.podsIn(cluster).some((pod) => pod.state === 'serving' && !tried.has(pod));
  }

  /** Resolves the names again, unless that has just been done. */
  readonly refreshSoon = (): void => {
    if (!this.isClosed && performance.now() - this.refreshedAt > SOONEST_REFRESH_MS) this.refresh();
  };

  close(): void {
    this.isClosed = true;
    clearInterval(this.timer);
    for (const pod of this.pods) pod.close();
    this.pods = [];
    this.notify();
  }

  private podsIn(cluster: PodGroup | undefined): readonly Pod[] {
    return cluster?.pods ?? this.pods;
  }

  private refresh(): void {
    this.refreshedAt = performance.now();
    if (this.tls?.refresh()) for (const pod of this.pods) pod.renew();
    this.token?.refresh();
    for (const lookup of this.lookups) if (!lookup.isRunning) void this.lookUp(lookup);
  }

  private async lookUp(lookup: Lookup): Promise<void> {
    lookup.isRunning = true;
    try {
      const ips = await this.resolve(lookup.target.host);
      if (!this.isClosed) this.adopt(lookup, ips);
      lookup.state = 'resolved';
    } catch (error) {
      // A DNS outage must not take away Pods that still answer.
      lookup.state = { cause: `cannot resolve ${formatTarget(lookup.target)}: ${messageOf(error)}` };
    }
    lookup.isRunning = false;
    this.notify();
  }

  private adopt({ target, pods }: Lookup, ips: readonly string[]): void {
    for (const [ip, pod] of pods) {
      if (ips.includes(ip)) continue;
      pod.close();
      pods.delete(ip);
    }
    const serverName = (this.options.tls ? this.options.tls.serverName : undefined) ?? target.host.replace(/\.$/, '');
    for (const ip of ips) {
      if (pods.has(ip)) continue;
      pods.set(ip, new Pod({ target, ip, serverName }, () => this.tls?.context, this.podChanged));
    }
    this.pods = this.lookups.flatMap((lookup) => [...lookup.pods.values()]);
  }

  /** A Pod that leaves is usually being replaced, so look for its successor now. */
  private readonly podChanged = (): void => {
    const hasLoss = this.pods.some(({ state }) => state === 'down' || state === 'unready');
    if (hasLoss) queueMicrotask(this.refreshSoon);
    this.notify();
  };

  private notify(): void {
    this.clusters.update(this.pods);
    if (this.clusters.known.length > 0) this.firstAnswerAt ??= performance.now();
    for (const listener of [...this.listeners]) listener();
  }
}
