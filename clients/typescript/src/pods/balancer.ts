import { isIP } from 'node:net';
import { invalid, messageOf } from '../shared/errors.js';
import { formatTarget, parseTarget, resolverFor, type Target } from '../shared/targets.js';
import type { ClientOptions, SilentAddress } from '../shared/types.js';
import { Backend } from './backend.js';
import { Clusters } from './clusters.js';
import { TlsSource } from './tls.js';

const DEFAULT_REFRESH_MS = 3000;
const SOONEST_REFRESH_MS = 250;
/** From a new client's first answer, how long its other Pods get to name their clusters. */
const DISCOVERY_MS = 1000;

interface Lookup {
  readonly target: Target;
  readonly backends: Map<string, Backend>;
  state: 'unresolved' | 'resolved' | { readonly cause: string };
  isRunning: boolean;
}

export interface ClientStatus {
  /** "up" while any address is serving. */
  readonly state: 'connecting' | 'up' | 'down';
  /** Why it is down. */
  readonly cause: string;
  /** Whether the serving addresses are Usher, which honours idempotency keys, and not Agones. */
  readonly isUsher: boolean;
}

function silentIn({ target, state, backends }: Lookup): SilentAddress[] {
  if (backends.size === 0)
    return [{ address: formatTarget(target), cause: typeof state === 'string' ? 'not resolved yet' : state.cause }];
  // A name often gives the same hosts in both IP families, of which only one can be reached.
  const families = new Set([...backends].flatMap(([ip, { cluster }]) => (cluster === undefined ? [] : isIP(ip))));
  return [...backends]
    .filter(([ip, { cluster }]) => cluster === undefined && (families.size === 0 || families.has(isIP(ip))))
    .map(([, { address, cause }]) => ({ address, cause: cause || 'no answer yet' }));
}

/** Keeps a Backend for every address that the targets resolve to, and hands them out in turn. */
export class Balancer {
  readonly listeners = new Set<() => void>();
  readonly clusters = new Clusters();
  isClosed = false;
  private readonly lookups: Lookup[];
  private readonly tls: TlsSource | undefined;
  private readonly resolve: (host: string) => Promise<string[]>;
  private readonly timer: NodeJS.Timeout;
  private backends: Backend[] = [];
  /** For each cluster, and for all Pods together. */
  private readonly turns = new Map<string | undefined, number>();
  private discoveryEndsAt: number | undefined;
  private refreshedAt = 0;

  constructor(private readonly options: ClientOptions) {
    const targets = [options.address].flat().map(parseTarget);
    if (targets.length === 0) throw invalid('address', 'is required');
    if ((options.tls as unknown) === undefined) throw invalid('tls', 'is required; pass false for plaintext');
    this.lookups = targets.map((target) => ({ target, backends: new Map(), state: 'unresolved', isRunning: false }));
    this.tls = options.tls ? new TlsSource(options.tls) : undefined;
    this.resolve = resolverFor(options.dnsServers);
    this.timer = setInterval(this.refresh.bind(this), options.refreshMs ?? DEFAULT_REFRESH_MS);
    this.refresh();
  }

  get status(): ClientStatus {
    const serving = this.backends.filter(({ state }) => state === 'serving');
    if (serving.length > 0) return { state: 'up', cause: '', isUsher: serving.every(({ isUsher }) => isUsher) };
    const { isConnecting } = this;
    const causes = [
      ...[this.tls?.problem ?? []].flat(),
      ...this.lookups.flatMap(({ state }) => (typeof state === 'string' ? [] : [state.cause])),
      ...this.backends.map(({ address, cause }) => `${address}: ${cause || 'not ready'}`),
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
    const ms = (this.discoveryEndsAt ?? 0) - performance.now();
    return ms > 0 && this.isConnecting && this.clusters.present.some(({ name }) => name) ? ms : 0;
  }

  private get isConnecting(): boolean {
    return (
      this.lookups.some(({ state }) => state === 'unresolved') ||
      this.backends.some(({ state }) => state === 'connecting')
    );
  }

  /** The next serving backend, preferably one not yet tried. An unready one is a last resort: a draining Pod still serves. */
  pick(tried: ReadonlySet<Backend>, isEligible: (backend: Backend) => boolean, cluster?: string): Backend | undefined {
    for (const wanted of ['serving', 'unready']) {
      if (wanted === 'unready' && this.status.state === 'connecting') return undefined;
      const usable = this.backendsIn(cluster).filter((backend) => backend.state === wanted && isEligible(backend));
      const fresh = tried.size > 0 ? usable.filter((backend) => !tried.has(backend)) : usable;
      const choices = fresh.length > 0 ? fresh : usable;
      if (choices.length === 0) continue;
      const turn = this.turns.get(cluster) ?? Math.floor(Math.random() * 1024);
      this.turns.set(cluster, turn + 1);
      return choices[turn % choices.length];
    }
    return undefined;
  }

  hasServingBesides(tried: ReadonlySet<Backend>, cluster?: string): boolean {
    return this.backendsIn(cluster).some((backend) => backend.state === 'serving' && !tried.has(backend));
  }

  /** Resolves the names again, unless that has just been done. */
  readonly refreshSoon = (): void => {
    if (!this.isClosed && performance.now() - this.refreshedAt > SOONEST_REFRESH_MS) this.refresh();
  };

  close(): void {
    this.isClosed = true;
    clearInterval(this.timer);
    for (const backend of this.backends) backend.retire();
    this.backends = [];
    this.notify();
  }

  private backendsIn(name: string | undefined): readonly Backend[] {
    return name === undefined ? this.backends : this.backends.filter(({ cluster }) => cluster === name);
  }

  private refresh(): void {
    this.refreshedAt = performance.now();
    if (this.tls?.refresh()) for (const backend of this.backends) backend.reconnect();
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

  private adopt({ target, backends }: Lookup, ips: readonly string[]): void {
    for (const [ip, backend] of backends) {
      if (ips.includes(ip)) continue;
      backend.retire();
      backends.delete(ip);
    }
    const serverName = (this.options.tls ? this.options.tls.serverName : undefined) ?? target.host.replace(/\.$/, '');
    for (const ip of ips) {
      if (backends.has(ip)) continue;
      backends.set(ip, new Backend({ target, ip, serverName }, () => this.tls?.context, this.backendChanged));
    }
    this.backends = this.lookups.flatMap((lookup) => [...lookup.backends.values()]);
  }

  /** A Pod that leaves is usually being replaced, so look for its successor now. */
  private readonly backendChanged = (): void => {
    const hasLoss = this.backends.some(({ state }) => state === 'down' || state === 'unready');
    if (hasLoss) queueMicrotask(this.refreshSoon);
    this.notify();
  };

  private notify(): void {
    this.clusters.update(this.backends);
    if (this.clusters.present.length > 0) this.discoveryEndsAt ??= performance.now() + DISCOVERY_MS;
    for (const listener of [...this.listeners]) listener();
  }
}
