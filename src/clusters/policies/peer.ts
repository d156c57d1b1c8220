import { randomUUID } from 'node:crypto';
import { isNoCapacity, messageOf } from '../../protocol/errors.js';
import { Sleeper } from '../../protocol/timing.js';
import type { TlsOptions } from '../../protocol/types.js';
import { AllocateCall } from '../../remote/allocate-call.js';
import type { Connection } from '../../remote/connection.js';
import { plainly } from '../../remote/pods/plain-causes.js';
import { Withdrawals } from '../../routing/withdrawals.js';
import { Breaker } from './breaker.js';
import { leaseId, type Connections, type Lease } from './connections.js';
import type { Policy } from './policy.js';
import type { PeerReport, PeerStatus } from './report.js';

const PROBE_TIMEOUT_MS = 3000;

/** "loading" until the policy's Secret has been read. */
export type PeerAccess = 'loading' | { readonly problem: string } | { readonly tls: TlsOptions };

/** Runs the whole path of a call, and can match no server. */
const probeRequest = (namespace: string) => ({
  namespace,
  gameServerSelectors: [{ matchLabels: { 'usher.dev/probe': 'never' } }],
});

/** One endpoint of one policy: its connection, whether it is fit for calls, and what it is owed. */
export class Peer {
  readonly breaker = new Breaker(this.probe.bind(this), this.changed.bind(this));
  readonly withdrawals: Withdrawals;
  /** Calls being forwarded, any of which may yet add a withdrawal. */
  calls = 0;
  private readonly createdAt = performance.now();
  private readonly whileConnecting = new Sleeper();
  private lease: Lease | undefined;
  private problem: string | undefined;
  private reported = 'connecting ';

  constructor(
    public policy: Policy,
    readonly endpoint: string,
    private readonly connections: Connections,
    readonly report: PeerReport,
  ) {
    this.withdrawals = new Withdrawals({
      isReachable: () => this.connection?.balancer.status.isUsher === true,
      giveBack: async (call, timeoutMs) => {
        if (!this.connection) throw new Error('not connected');
        return (await this.connection.ask('GiveBack', call, { deadline: performance.now() + timeoutMs })).reply.outcome;
      },
      report: report.withdrew.bind(report, endpoint),
    });
  }

  get connection(): Connection | undefined {
    return this.lease?.connection;
  }

  get connectingSince(): number {
    return this.lease?.openedAt ?? this.createdAt;
  }

  get condition(): Pick<PeerStatus, 'state' | 'cause'> {
    if (this.problem !== undefined) return { state: 'broken', cause: this.problem };
    const { state = 'connecting', cause = '' } = this.connection?.balancer.status ?? {};
    return state === 'up' && this.breaker.cause !== undefined
      ? { state: 'down', cause: this.breaker.cause }
      : { state, cause: plainly(cause.replace(`${this.endpoint}: `, ''), "the Secret's certificate") };
  }

  get status(): PeerStatus {
    const { namespace, name, cluster } = this.policy;
    return { namespace, policy: name, cluster, endpoint: this.endpoint, ...this.condition };
  }

  /** Calls under way finish on the old connection. */
  configure(policy: Policy, access: PeerAccess): void {
    this.policy = policy;
    const tls = typeof access === 'object' && 'tls' in access ? access.tls : undefined;
    if (tls && this.lease?.id === leaseId(this.endpoint, tls)) return;
    this.disconnect();
    this.problem = typeof access === 'object' && 'problem' in access ? access.problem : undefined;
    try {
      this.lease = tls && this.connections.lease(this.endpoint, tls, this.changed.bind(this));
    } catch (error) {
      this.problem = messageOf(error)
        .replace(/^tls/, `Secret ${policy.secretName}`)
        .replace(/^address/, 'allocationEndpoints');
    }
    this.changed();
  }

  /** Resolves once it is no longer connecting, or after `ms`. */
  settled(ms: number): Promise<void> {
    return this.whileConnecting.sleep(ms);
  }

  close(): void {
    this.withdrawals.close();
    this.disconnect();
  }

  private disconnect(): void {
    this.lease?.release();
    this.lease = undefined;
    this.breaker.reset();
  }

  private changed(): void {
    const { status } = this;
    if (status.state !== 'connecting') this.whileConnecting.wake();
    const summary = `${status.state} ${status.state === 'broken' ? status.cause : ''}`;
    if (summary !== this.reported) this.report.peerChanged(status);
    this.reported = summary;
  }

  private async probe(): Promise<boolean> {
    const { connection } = this;
    if (connection?.balancer.status.state !== 'up') return false;
    const request = probeRequest(this.policy.serverNamespace);
    const context = { deadline: performance.now() + PROBE_TIMEOUT_MS };
    const answer: Promise<unknown> = connection.balancer.status.isUsher
      ? connection.sender.ask(undefined, 'DryRun', request, context)
      : new AllocateCall(connection, request, {}, randomUUID(), context).run();
    return answer.then(() => true, isNoCapacity);
  }
}
