import type { Allocator, CallContext, GrantCall } from '../allocator/allocator.js';
import type { LocalAllocator } from '../allocator/local-allocator.js';
import { compareText } from '../base/collections.js';
import { asUsherError, quote, UsherError } from '../protocol/errors.js';
import { Field } from '../base/parsing/field.js';
import { isPeer } from '../clusters/set/vouching.js';
import type { Reader } from '../clusters/reader.js';
import type { Autoscaler } from '../demand/autoscaler.js';
import type { Counts } from '../demand/counts.js';
import { sizedFleetsIn } from '../demand/other-cluster.js';
import { readClosing } from '../input/read-closing.js';
import { checkHeaderNames, checkConfirmRule, readKey, readOptions } from '../input/read-options.js';
import { readNamespace, readPolicySelector, readRequest } from '../input/read-request.js';
import { readServerFilter } from '../input/read-server-filter.js';
import { isSubdomain } from '../model/labels.js';
import type { AllocationRequest } from '../model/request.js';
import { CALLS_THAT_SEARCH, NAMED_CALLS, type NamedCall } from '../net/tls/client-calls.js';
import type { Exchange } from '../net/transport/exchange.js';
import type { PeerStatus } from '../clusters/policies/report.js';
import {
  CLUSTER_HEADER,
  isClusterName,
  REPEAT_HEADER,
  SOURCE_CLUSTER_HEADER,
  UNRECORDED_HEADER,
} from '../protocol/call-options.js';
import type { AllocationServiceDefinition } from '../protocol/generated/allocation/AllocationService.js';
import type { UsherDefinition } from '../protocol/generated/usher/v1/Usher.js';
import { Access, type AccessRules } from './access.js';
import type { CallRecords } from './call-records.js';
import { allocationReply, grantReply, serverReply, timeReply, type Complete } from './replies.js';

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

export interface ApiSetup extends AccessRules {
  readonly allocator: Allocator;
  readonly local: LocalAllocator;
  /** For a call that only looks. */
  readonly readerFor: (context: CallContext) => Reader | Promise<Reader>;
  /** The policies' clusters, for the capacity call. */
  readonly peers: () => readonly PeerStatus[];
  readonly record: CallRecords;
  /** Undefined if the autoscaler webhook is off. */
  readonly autoscaler?: Autoscaler | undefined;
}

/** A policy's `clusterName` is free text, which a header may not be able to hold. */
function withSourceNamed<Result extends { readonly cluster?: string; readonly source: string }>(
  { replyHeaders }: Exchange,
  result: Result,
): Result {
  const cluster = (result.cluster ?? '') || (result.source === 'local' ? replyHeaders[CLUSTER_HEADER] : undefined);
  if (cluster && isClusterName(cluster)) replyHeaders[SOURCE_CLUSTER_HEADER] = cluster;
  return result;
}

const GRANT_FIELDS = ['namespace', 'idempotencyKey', 'gameServerName', 'multiClusterSetting'];

function readGrantCall(calls: readonly NamedCall[], field: Field, access: Access): GrantCall {
  const namespace = readNamespace(field.get('namespace'));
  const mayUse = access.require(calls, namespace);
  const idempotencyKey = readKey(field.get('idempotencyKey').string(), 'idempotencyKey');
  checkHeaderNames(access.exchange.headers);
  Object.assign(access.facts, { namespace, options: { idempotencyKey } });
  const name = field.get('gameServerName');
  const serverName = name.string() || undefined;
  if (serverName && !isSubdomain(serverName)) throw name.invalid(`${quote(serverName)} is not a GameServer's name`);
  const policySelector = readPolicySelector(field.get('multiClusterSetting'));
  return { namespace, idempotencyKey, serverName, policySelector, mayUse, ...access.context };
}

function noGrant(namespace: string | undefined): never {
  throw new UsherError(
    'NOT_FOUND',
    `the key holds no grant in namespace ${quote(namespace ?? '')}: it got none, or that was released, lapsed or ended with its match`,
  );
}

/** The calls, under their names in the protos and free of any transport. Each resolves to its reply, or rejects with an UsherError. */
export class Api implements Calls {
  constructor(private readonly setup: ApiSetup) {}

  readonly Allocate: Calls['Allocate'] = async (input, exchange) => {
    const { allocator, record } = this.setup;
    const access = new Access(exchange, this.setup);
    const { facts } = access;
    let request: AllocationRequest | undefined;
    try {
      request = readRequest(await input());
      const mayUse = access.require(['Allocate'], (facts.namespace = request.namespace));
      const options = (facts.options = readOptions(exchange.headers));
      checkConfirmRule(options, request.actions);
      const allocation = await allocator.allocate({
        request,
        options,
        api: exchange.api,
        transitMs: exchange.transitMs,
        bytes: exchange.requestBytes(),
        mayUse,
        ...access.context,
      });
      if (!exchange.isOpen()) {
        allocation.giveBack();
        throw new UsherError('CANCELLED', 'the caller left before the reply');
      }
      exchange.onUnsent(allocation.giveBack.bind(allocation));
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
    const call = { ...readGrantCall(calls, field, new Access(exchange, this.setup)), isPeek };
    return grantReply(
      withSourceNamed(exchange, (await this.setup.allocator.getGrant(call)) ?? noGrant(call.namespace)),
    );
  };

  readonly Confirm: Calls['Confirm'] = async (input, exchange) => {
    const { allocator, record } = this.setup;
    const access = new Access(exchange, this.setup);
    const { facts } = access;
    const confirm = async () =>
      allocator.confirm(readGrantCall(['Confirm'], (await input()).only(GRANT_FIELDS), access));
    const outcome = await confirm().catch(asUsherError);
    record.confirm(facts, outcome);
    if (outcome instanceof UsherError) throw outcome;
    return grantReply(withSourceNamed(exchange, outcome ?? noGrant(facts.namespace)));
  };

  readonly Release: Calls['Release'] = async (input, exchange) => {
    const { allocator, record } = this.setup;
    const access = new Access(exchange, this.setup);
    const { facts } = access;
    const release = async () => {
      const field = (await input()).only([...GRANT_FIELDS, 'keepServer']);
      return allocator.release(readGrantCall(['Release'], field, access), field.get('keepServer').boolean());
    };
    const result = await release().catch(asUsherError);
    record.release(facts, result);
    if (result instanceof UsherError) throw result;
    return {
      outcome: result?.outcome ?? 'NOT_FOUND',
      kept: [...(result?.kept ?? [])],
      gameServerName: result?.serverName ?? '',
      endsAt: timeReply(result?.endsAt),
    };
  };

  readonly ListServers: Calls['ListServers'] = async (input, exchange) => {
    const filter = readServerFilter(await input());
    const access = new Access(exchange, this.setup);
    access.require(['ListServers'], filter.namespace);
    checkHeaderNames(exchange.headers);
    const { context } = access;
    const { servers, ...rest } = await (await this.setup.readerFor(context)).listServers(filter, context);
    return { servers: servers.map(serverReply), ...rest };
  };

  readonly Close: Calls['Close'] = async (input, exchange) => {
    const closing = readClosing(await input());
    const access = new Access(exchange, this.setup);
    access.require(['Close'], closing.namespace);
    checkHeaderNames(exchange.headers);
    const gameServerNames = await this.setup.local.closeServers(closing, access.context);
    this.setup.record.close(access.facts, closing, gameServerNames.length);
    return { gameServerNames };
  };

  readonly DryRun: Calls['DryRun'] = async (input, exchange) => {
    const field = await input();
    const request = readRequest(field);
    const access = new Access(exchange, this.setup);
    access.require(['DryRun'], request.namespace);
    if (request.policySelector) throw field.get('multiClusterSetting').invalid('a dry run does not follow policies');
    const call = { ...access.context, request, options: readOptions(exchange.headers) };
    const { best, shortfalls, unanswered } = await (await this.setup.readerFor(call)).dryRun(call);
    if (best) withSourceNamed(exchange, { ...best, cluster: best.cluster.name });
    return {
      allocation: best?.match ? allocationReply(best.match.server, best.source) : null,
      selector: best?.match?.selector ?? '',
      shortfalls: [...shortfalls],
      unanswered,
    };
  };

  readonly GetCapacity: Calls['GetCapacity'] = async (input, exchange) => {
    const field = (await input()).only(['namespace']).get('namespace');
    checkHeaderNames(exchange.headers);
    const access = new Access(exchange, this.setup);
    const wanted = field.string() && readNamespace(field);
    // A client that no rule names sees no namespace. One whose rules leave this call out is told so.
    if (wanted || access.may(NAMED_CALLS)) access.require(['GetCapacity'], wanted || undefined);
    const isShown = ({ namespace }: { namespace: string }) =>
      wanted ? namespace === wanted : access.may(['GetCapacity'], namespace);
    const { context } = access;
    const { fleets, unanswered } = await (await this.setup.readerFor(context)).capacity(wanted, context);
    return {
      fleets: fleets
        .filter(isShown)
        .sort(
          (a, b) =>
            compareText(a.cluster, b.cluster) || compareText(a.namespace, b.namespace) || compareText(a.fleet, b.fleet),
        )
        .map((fleet) => ({ ...fleet, demand: fleet.demand ?? null, states: Object.fromEntries(fleet.states) })),
      peers: this.setup.peers().filter(isShown),
      unanswered,
    };
  };

  readonly FindGrant: Calls['FindGrant'] = async (input, exchange) => {
    const field = await input();
    const wanted = field.get('request');
    const call = readGrantCall(
      wanted.isAbsent ? CALLS_THAT_SEARCH : ['Allocate'],
      field,
      new Access(exchange, this.setup),
    );
    const match = wanted.isAbsent
      ? undefined
      : { request: readRequest(new Field(wanted.value, 'protobuf')), options: readOptions(exchange.headers) };
    if (match && match.request.namespace !== call.namespace) throw wanted.invalid("must be for the key's namespace");
    const { holdsKey, firstMatch = -1 } = await this.setup.local.survey({
      ...call,
      waits: field.get('waits').boolean(),
      match,
    });
    return { found: holdsKey, firstMatch: firstMatch + 1 };
  };

  readonly GiveBack: Calls['GiveBack'] = async (input, exchange) => {
    const field = await input();
    // It takes back only the caller's own unanswered Allocate, whose id nobody else has.
    const call = readGrantCall(['Allocate'], field, new Access(exchange, this.setup));
    return { outcome: await this.setup.allocator.withdraw(call, readKey(field.get('callId').string(), 'callId')) };
  };

  readonly ShareDemand: Calls['ShareDemand'] = async (input, { caller }) => {
    const { autoscaler, peerRule } = this.setup;
    if (caller.identity && !isPeer(caller, peerRule))
      throw new UsherError('PERMISSION_DENIED', `only the set's peer, ${quote(peerRule.name)}, may call ShareDemand`);
    // Only gRPC has this call, so its types are checked.
    const { replica = '', calls = [], waiting = [] } = (await input()).value as Partial<Counts>;
    autoscaler?.demand.hear({ replica, calls, waiting }, true);
    return { sizesFleets: autoscaler !== undefined, fleets: autoscaler ? sizedFleetsIn(autoscaler.fleets) : [] };
  };
}
