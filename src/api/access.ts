import { Stopwatch } from '../allocator/stopwatch.js';
import type { CallContext } from '../allocator/allocator.js';
import { quote, UsherError } from '../protocol/errors.js';
import { originalCaller, type PeerRule } from '../clusters/set/vouching.js';
import { readIsLocal, readTraceparent } from '../input/read-options.js';
import { NAMED_CALLS, type NamedCall } from '../protocol/calls.js';
import { nameOf, type ClientIdentity } from '../net/tls/identity.js';
import type { Caller, Exchange } from '../net/transport/exchange.js';
import type { CallFacts } from './call-records.js';
import { deadlineOf } from './deadline.js';

export interface AccessRules {
  /** Whether the client may make one of `calls` in the namespace, or without a namespace, in any. */
  readonly mayCall: (client: ClientIdentity | undefined, calls: readonly NamedCall[], namespace?: string) => boolean;
  readonly peerRule: PeerRule;
}

export const clientOf = ({ user, identity, address }: Caller): string =>
  user ?? (identity ? nameOf(identity) : address);

/** What creating a GameServerAllocation comes to. RBAC has allowed that, in place of the client policy. */
const USER_CALLS: readonly NamedCall[] = ['Allocate', 'DryRun'];

/** Who makes one call, and what they may do. */
export class Access {
  readonly facts: CallFacts;
  private caller: Caller | undefined;

  constructor(
    readonly exchange: Exchange,
    private readonly rules: AccessRules,
  ) {
    const { api, caller, receivedAt, headers } = exchange;
    const stopwatch = new Stopwatch(receivedAt);
    this.facts = { api, client: clientOf(caller), receivedAt, stopwatch, traceparent: readTraceparent(headers) };
  }

  get context(): CallContext & { readonly client: string } {
    const { exchange, facts } = this;
    const caller = this.identify();
    const { client, stopwatch, traceparent, isForwarded = false } = facts;
    // A forwarded call is never forwarded again.
    const isLocal = readIsLocal(exchange.headers) || isForwarded;
    return {
      deadline: deadlineOf(exchange),
      signal: exchange.signal,
      client,
      caller,
      stopwatch,
      traceparent,
      isLocal,
      isForwarded,
    };
  }

  may(calls: readonly NamedCall[], namespace?: string): boolean {
    const { user, identity } = this.identify();
    if (user !== undefined) return calls.some((call) => USER_CALLS.includes(call));
    return this.rules.mayCall(identity, calls, namespace);
  }

  /** Throws unless the caller may make one of `calls`. Returns the same test for other namespaces. */
  require(calls: readonly NamedCall[], namespace: string | undefined): (namespace: string) => boolean {
    if (this.may(calls, namespace)) return this.may.bind(this, calls);
    const place = namespace === undefined ? 'any namespace' : `namespace "${namespace}"`;
    const act = this.may(NAMED_CALLS, namespace) ? `call ${calls.join(' or ')} in` : 'use';
    // Outside a set, a forwarded call has only its sender's own rights.
    const reason = this.facts.isForwarded && this.caller === this.exchange.caller ? 'NOT_A_PEER' : undefined;
    throw new UsherError('PERMISSION_DENIED', `client ${quote(this.facts.client)} may not ${act} ${place}`, { reason });
  }

  private identify(): Caller {
    if (this.caller) return this.caller;
    const original = originalCaller(this.exchange, this.rules.peerRule);
    if (original) Object.assign(this.facts, { client: clientOf(original), isForwarded: true });
    return (this.caller = original ?? this.exchange.caller);
  }
}
