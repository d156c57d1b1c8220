import type { AllocationServiceDefinition } from '#client/generated/allocation/AllocationService';
import type { UsherDefinition } from '#client/generated/usher/v1/Usher';
import { isClusterName, REPEAT_HEADER, SOURCE_CLUSTER_HEADER, UNRECORDED_HEADER } from '#client/shared/call-options';
import type { Allocator, GrantCall } from '../allocator/allocator.js';
import type { LocalAllocator } from '../allocator/local-allocator.js';
import { Stopwatch } from '../allocator/stopwatch.js';
import { compareText } from '../base/collections.js';
import { asUsherError, quote, UsherError } from '../base/errors.js';
import type { Field } from '../base/parsing/field.js';
import { checkHeaderNames, checkConfirmRule, readKey, readOptions, readTraceparent } from '../input/read-options.js';
import { readNamespace, readPolicySelector, readRequest } from '../input/read-request.js';
import { pageTokenAfter, readServerFilter } from '../input/read-server-filter.js';
import { isSubdomain } from '../model/labels.js';
import type { AllocationRequest } from '../model/request.js';
import { CALLS_THAT_SEARCH, NAMED_CALLS, type NamedCall } from '../net/tls/client-calls.js';
import { nameOf, type ClientIdentity } from '../net/tls/identity.js';
import type { Exchange } from '../net/transport/exchange.js';
import type { PeerStatus } from '../policies/report.js';
import type { CallFacts, CallRecords } from './call-records.js';
import { deadlineOf } from './deadline.js';
import { allocationReply, grantReply, serverReply, shortfallReply, type Complete } from './replies.js';

/** Decodes the request when called, so that a malformed one is logged and counted like any other failure. */
export type Input = () => Field | Promise<Field>;

export type Handler<Reply = object> = (input: Input, exchange: Exchange) => Promise<Reply>;

/** A handler for each method of a service. */
type Handlers<Service> = {
  readonly [Name in keyof Service as string extends Name ? never : Name]: Service[Name] extends {
    responseSerialize: (reply: infer Reply) => unknown;
  }
    ? Handler<Complete<Reply>>
    : never;
};
export type Calls = Handlers<AllocationServiceDefinition> & Handlers<UsherDefinition>;

export interface ApiSetup {
  readonly allocator: Allocator;
  readonly local: LocalAllocator;
  /** Other clusters, for the capacity call. */
  readonly peers: () => readonly PeerStatus[];
  /** Whether the client may make one of `calls` in the namespace, or without a namespace, in any. */
  readonly mayCall: (client: ClientIdentity | undefined, calls: readonly NamedCall[], namespace?: string) => boolean;
  readonly record: CallRecords;
}

const clientOf = ({ caller }: Exchange): string => (caller.identity ? nameOf(caller.identity) : caller.address);

const factsOf = (exchange: Exchange): CallFacts => ({
  client: clientOf(exchange),
  receivedAt: exchange.receivedAt,
  stopwatch: new Stopwatch(exchange.receivedAt),
  traceparent: readTraceparent(exchange.headers),
});

const contextOf = (exchange: Exchange, { client, stopwatch, traceparent }: CallFacts) => ({
  deadline: deadlineOf(exchange),
  signal: exchange.signal,
  client,
  stopwatch,
  traceparent,
});

/** A policy's `clusterName` is free text, which a header may not be able to hold. */
function withSourceNamed<Result extends { readonly cluster?: string }>(
  { replyHeaders }: Exchange,
  result: Result,
): Result {
  if (result.cluster && isClusterName(result.cluster)) replyHeaders[SOURCE_CLUSTER_HEADER] = result.cluster;
  return result;
}

const GRANT_FIELDS = ['namespace', 'idempotencyKey', 'gameServerName', 'multiClusterSetting'];

function noGrant(): never {
  throw new UsherError(
    'NOT_FOUND',
    'the key holds no grant: it got none, or that was released, lapsed or ended with its match',
  );
}

/** The calls, under their names in the protos and free of any transport. Each resolves to its reply, or rejects with an UsherError. */
export class Api implements Calls {
  constructor(private readonly setup: ApiSetup) {}

  readonly Allocate: Calls['Allocate'] = async (input, exchange) => {
    const { allocator, record } = this.setup;
    const facts = factsOf(exchange);
    let request: AllocationRequest | undefined;
    try {
      request = readRequest(await input());
      const mayUse = this.authorize(exchange, ['Allocate'], (facts.namespace = request.namespace));
      const options = (facts.options = readOptions(exchange.headers));
      checkConfirmRule(options, request.actions);
      const allocation = await allocator.allocate({
        request,
        options,
        bytes: exchange.requestBytes(),
        mayUse,
        ...contextOf(exchange, facts),
      });
      if (!exchange.isOpen()) {
        allocation.giveBack();
        throw new UsherError('CANCELLED', 'the caller left before the reply');
      }
      record.allocate(facts, request, allocation);
      if (allocation.isRepeat) exchange.replyHeaders[REPEAT_HEADER] = 'true';
      if (allocation.isUnrecorded) exchange.replyHeaders[UNRECORDED_HEADER] = 'true';
      const { server, source } = withSourceNamed(exchange, allocation);
      return allocationReply(server, source);
    } catch (error) {
      const failure = asUsherError(error);
      record.allocate(facts, request, failure);
      throw failure;
    }
  };

  readonly GetGrant: Calls['GetGrant'] = async (input, exchange) => {
    const field = (await input()).only([...GRANT_FIELDS, 'peek']);
    const isPeek = field.get('peek').boolean();
    const calls = isPeek ? CALLS_THAT_SEARCH : (['GetGrant'] as const);
    const call = { ...this.readGrantCall(calls, field, exchange, factsOf(exchange)), isPeek };
    return grantReply(withSourceNamed(exchange, (await this.setup.allocator.getGrant(call)) ?? noGrant()));
  };

  readonly Confirm: Calls['Confirm'] = async (input, exchange) => {
    const { allocator, record } = this.setup;
    const facts = factsOf(exchange);
    const confirm = async () =>
      allocator.confirm(this.readGrantCall(['Confirm'], (await input()).only(GRANT_FIELDS), exchange, facts));
    const outcome = await confirm().catch(asUsherError);
    record.confirm(facts, outcome);
    if (outcome instanceof UsherError) throw outcome;
    return grantReply(withSourceNamed(exchange, outcome ?? noGrant()));
  };

  readonly Release: Calls['Release'] = async (input, exchange) => {
    const { allocator, record } = this.setup;
    const facts = factsOf(exchange);
    const release = async () => {
      const field = (await input()).only([...GRANT_FIELDS, 'keepServer']);
      return allocator.release(
        this.readGrantCall(['Release'], field, exchange, facts),
        field.get('keepServer').boolean(),
      );
    };
    const result = await release().catch(asUsherError);
    record.release(facts, result);
    if (result instanceof UsherError) throw result;
    return {
      outcome: result?.outcome ?? 'NOT_FOUND',
      kept: [...(result?.kept ?? [])],
      gameServerName: result?.serverName ?? '',
    };
  };

  readonly ListServers: Calls['ListServers'] = async (input, exchange) => {
    const filter = readServerFilter(await input());
    this.authorize(exchange, ['ListServers'], filter.namespace);
    checkHeaderNames(exchange.headers);
    const { servers, hasMore } = await this.setup.local.listServers(filter, contextOf(exchange, factsOf(exchange)));
    return {
      servers: servers.map(serverReply),
      nextPageToken: hasMore ? pageTokenAfter(servers.at(-1)?.name ?? '') : '',
    };
  };

  readonly DryRun: Calls['DryRun'] = async (input, exchange) => {
    const field = await input();
    const request = readRequest(field);
    this.authorize(exchange, ['DryRun'], request.namespace);
    if (request.policySelector) throw field.get('multiClusterSetting').invalid('a dry run covers only this cluster');
    const { match, shortfalls } = await this.setup.local.dryRun({ request, options: readOptions(exchange.headers) });
    return {
      allocation: match ? allocationReply(match.server, 'local') : null,
      selector: match?.selector ?? '',
      shortfalls: shortfalls.map(shortfallReply),
    };
  };

  readonly GetCapacity: Calls['GetCapacity'] = async (input, exchange) => {
    const field = (await input()).only(['namespace']).get('namespace');
    checkHeaderNames(exchange.headers);
    const { mayCall } = this.setup;
    const { identity } = exchange.caller;
    const wanted = field.string() && readNamespace(field);
    // A client that no rule names sees no namespace. One whose rules leave this call out is told so.
    if (wanted || mayCall(identity, NAMED_CALLS)) this.authorize(exchange, ['GetCapacity'], wanted || undefined);
    const isShown = ({ namespace }: { namespace: string }) =>
      wanted ? namespace === wanted : mayCall(identity, ['GetCapacity'], namespace);
    const fleets = this.setup.local.capacity(wanted).filter(isShown);
    fleets.sort((a, b) => compareText(a.namespace, b.namespace) || compareText(a.fleet, b.fleet));
    return {
      fleets: fleets.map((fleet) => ({ ...fleet, states: Object.fromEntries(fleet.states) })),
      peers: this.setup.peers().filter(isShown),
    };
  };

  readonly FindGrant: Calls['FindGrant'] = async (input, exchange) => {
    const { namespace, key } = this.readKeyed(CALLS_THAT_SEARCH, await input(), exchange);
    return { found: this.setup.local.hasGrant(namespace, key) };
  };

  readonly GiveBack: Calls['GiveBack'] = async (input, exchange) => {
    const field = await input();
    // It takes back only the caller's own unanswered Allocate, whose id nobody else has.
    const call = this.readGrantCall(['Allocate'], field, exchange, factsOf(exchange));
    return { outcome: await this.setup.allocator.withdraw(call, readKey(field.get('callId').string(), 'callId')) };
  };

  private readGrantCall(calls: readonly NamedCall[], field: Field, exchange: Exchange, facts: CallFacts): GrantCall {
    const { namespace, key: idempotencyKey, mayUse } = this.readKeyed(calls, field, exchange);
    checkHeaderNames(exchange.headers);
    Object.assign(facts, { namespace, options: { idempotencyKey } });
    const name = field.get('gameServerName');
    const serverName = name.string() || undefined;
    if (serverName && !isSubdomain(serverName)) throw name.invalid(`${quote(serverName)} is not a GameServer's name`);
    const policySelector = readPolicySelector(field.get('multiClusterSetting'));
    return { namespace, idempotencyKey, serverName, policySelector, mayUse, ...contextOf(exchange, facts) };
  }

  private readKeyed(calls: readonly NamedCall[], field: Field, exchange: Exchange) {
    const namespace = readNamespace(field.get('namespace'));
    const mayUse = this.authorize(exchange, calls, namespace);
    return { namespace, key: readKey(field.get('idempotencyKey').string(), 'idempotencyKey'), mayUse };
  }

  /** Throws unless the caller may make one of `calls`. Returns the same test for other namespaces. */
  private authorize(exchange: Exchange, calls: readonly NamedCall[], namespace: string | undefined) {
    const { mayCall } = this.setup;
    const { identity } = exchange.caller;
    if (mayCall(identity, calls, namespace)) return (other: string) => mayCall(identity, calls, other);
    const place = namespace === undefined ? 'any namespace' : `namespace "${namespace}"`;
    const act = mayCall(identity, NAMED_CALLS, namespace) ? `call ${calls.join(' or ')} in` : 'use';
    throw new UsherError('PERMISSION_DENIED', `client ${quote(clientOf(exchange))} may not ${act} ${place}`);
  }
}
