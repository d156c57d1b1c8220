import type { LocalAllocator } from '../allocator/local-allocator.js';
import { compareText } from '../base/collections.js';
import { Field } from '../base/parsing/field.js';
import type { MultiClusterAllocator } from '../clusters/multi-cluster-allocator.js';
import { allocationReply, serverFrom } from '../clusters/replies.js';
import type { Membership } from '../clusters/set/membership.js';
import { isPeer } from '../clusters/set/vouching.js';
import type { Autoscaler } from '../demand/autoscaler.js';
import type { Counts } from '../demand/counts.js';
import { sizedFleetsIn } from '../demand/remote-demand.js';
import { readClosing } from '../input/read-closing.js';
import { checkHeaderNames, checkConfirmRule, readKey, readOptions } from '../input/read-options.js';
import { readNamespace, readPolicySelector, readRequest } from '../input/read-request.js';
import { checkedServerFilter } from '../input/read-server-filter.js';
import { isSubdomain } from '../model/labels.js';
import type { AllocationRequest } from '../model/request.js';
import type { Exchange } from '../net/transport/exchange.js';
import type { PeerStatus } from '../clusters/policies/report.js';
import {
  CLUSTER_HEADER,
  isClusterName,
  REPEAT_HEADER,
  SOURCE_CLUSTER_HEADER,
  UNRECORDED_HEADER,
} from '../protocol/call-options.js';
import {
  CALLS_THAT_SEARCH,
  NAMED_CALLS,
  type CallName,
  type NamedCall,
  type ReplyOf,
  type RequestOf,
} from '../protocol/calls.js';
import { asUsherError, quote, UsherError } from '../protocol/errors.js';
import type { AllocationResponse__Output as AllocationReply } from '../protocol/generated/allocation/AllocationResponse.js';
import type { Answer } from '../routing/cluster.js';
import { Access, type AccessRules } from './access.js';
import type { CallRecords } from './call-records.js';

/** Decodes the request when called, so that a malformed one is logged and counted like any other failure. */
export type Input = () => Field | Promise<Field>;

export type Handler<Reply = object> = (input: Input, exchange: Exchange) => Promise<Reply>;

/** Each reply has every field, because REST prints it as it is. */
export type Calls = { readonly Allocate: Handler<AllocationReply> } & {
  readonly [Name in CallName]: Handler<ReplyOf<Name>>;
};

export interface ApiSetup extends AccessRules {
  readonly allocator: MultiClusterAllocator;
  readonly local: LocalAllocator;
  /** The policies' clusters, for the capacity call. */
  readonly peers: () => readonly PeerStatus[];
  readonly record: CallRecords;
  /** Undefined without a cluster set. */
  readonly membership?: Membership | undefined;
  /** Undefined if the autoscaler webhook is off. */
  readonly autoscaler?: Autoscaler | undefined;
}

/** A policy's `clusterName` is free text, which a header may not be able to hold. */
function nameSource({ replyHeaders }: Exchange, { cluster, source }: Omit<Answer<unknown>, 'reply'>): void {
  const name = cluster || (source === 'local' ? replyHeaders[CLUSTER_HEADER] : undefined);
  if (name && isClusterName(name)) replyHeaders[SOURCE_CLUSTER_HEADER] = name;
}

/** The reply, with its server as this replica shows it. */
function withSource<Reply extends { allocation: AllocationReply | null }>(
  exchange: Exchange,
  answer: Answer<Reply>,
): Reply {
  const { reply, source } = answer;
  if (!reply.allocation) return reply;
  nameSource(exchange, answer);
  return { ...reply, allocation: allocationReply(serverFrom(reply.allocation), source) };
}

const GRANT_FIELDS = ['namespace', 'idempotencyKey', 'gameServerName', 'multiClusterSetting'];

function readGrantCall(calls: readonly NamedCall[], field: Field, access: Access) {
  const namespace = readNamespace(field.get('namespace'));
  const mayUse = access.require(calls, namespace);
  const idempotencyKey = readKey(field.get('idempotencyKey').string(), 'idempotencyKey');
  checkHeaderNames(access.exchange.headers);
  Object.assign(access.facts, { namespace, options: { idempotencyKey } });
  const name = field.get('gameServerName');
  const gameServerName = name.string();
  if (gameServerName && !isSubdomain(gameServerName))
    throw name.invalid(`${quote(gameServerName)} is not a GameServer's name`);
  const followsPolicies = readPolicySelector(field.get('multiClusterSetting')) !== undefined;
  return {
    key: { namespace, idempotencyKey, gameServerName },
    context: { ...access.context, mayUse, followsPolicies },
  };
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
      nameSource(exchange, allocation);
      return allocationReply(allocation.server, allocation.source);
    } catch (error) {
      const failure = asUsherError(error);
      facts.fleet = request && this.setup.local.fleetAskedFor(request, failure);
      record.allocate(facts, request, failure);
      throw failure;
    }
  };

  readonly GetGrant: Calls['GetGrant'] = async (input, exchange) => {
    const field = (await input()).only([...GRANT_FIELDS, 'peek']);
    const peek = field.get('peek').boolean();
    const { key, context } = readGrantCall(
      peek ? CALLS_THAT_SEARCH : ['GetGrant'],
      field,
      new Access(exchange, this.setup),
    );
    return withSource(exchange, await this.setup.allocator.ask('GetGrant', { ...key, peek }, context));
  };

  readonly Confirm: Calls['Confirm'] = async (input, exchange) => {
    const access = new Access(exchange, this.setup);
    const confirm = async () => {
      const { key, context } = readGrantCall(['Confirm'], (await input()).only(GRANT_FIELDS), access);
      return this.setup.allocator.ask('Confirm', key, context);
    };
    const outcome = await confirm().catch(asUsherError);
    this.setup.record.confirm(access.facts, outcome);
    if (outcome instanceof UsherError) throw outcome;
    return withSource(exchange, outcome);
  };

  readonly Release: Calls['Release'] = async (input, exchange) => {
    const access = new Access(exchange, this.setup);
    const release = async () => {
      const field = (await input()).only([...GRANT_FIELDS, 'keepServer']);
      const { key, context } = readGrantCall(['Release'], field, access);
      return this.setup.allocator.ask('Release', { ...key, keepServer: field.get('keepServer').boolean() }, context);
    };
    const outcome = await release().catch(asUsherError);
    this.setup.record.release(access.facts, outcome);
    if (outcome instanceof UsherError) throw outcome;
    return outcome.reply;
  };

  readonly ListServers: Calls['ListServers'] = async (input, exchange) => {
    const filter = checkedServerFilter(await input());
    const access = new Access(exchange, this.setup);
    access.require(['ListServers'], filter.namespace);
    checkHeaderNames(exchange.headers);
    const { reply, source } = await this.setup.allocator.ask('ListServers', filter, access.context);
    if (source === 'local') return reply;
    const servers = reply.servers.map((server) => {
      const { counters, lists } = allocationReply(serverFrom(server), '');
      return { ...server, counters, lists };
    });
    return { ...reply, servers };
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
    return withSource(exchange, await this.setup.allocator.dryRun(call));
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
    const { fleets, unanswered, clusters } = (
      await this.setup.allocator.ask('GetCapacity', { namespace: wanted }, access.context)
    ).reply;
    return {
      fleets: fleets
        .filter(isShown)
        .sort(
          (a, b) =>
            compareText(a.cluster, b.cluster) || compareText(a.namespace, b.namespace) || compareText(a.fleet, b.fleet),
        ),
      peers: this.setup.peers().filter(isShown),
      unanswered,
      clusters,
    };
  };

  readonly FindGrant: Calls['FindGrant'] = async (input, exchange) => {
    const field = await input();
    const wanted = field.get('request');
    const { key, context } = readGrantCall(
      wanted.isAbsent ? CALLS_THAT_SEARCH : ['Allocate'],
      field,
      new Access(exchange, this.setup),
    );
    const match = wanted.isAbsent
      ? undefined
      : { request: readRequest(new Field(wanted.value, 'protobuf')), options: readOptions(exchange.headers) };
    if (match && match.request.namespace !== key.namespace) throw wanted.invalid("must be for the key's namespace");
    const question = { ...key, waits: field.get('waits').boolean() };
    const own = { ...context, match, isLocal: true, followsPolicies: false };
    return (await this.setup.allocator.ask('FindGrant', question, own)).reply;
  };

  readonly GiveBack: Calls['GiveBack'] = async (input, exchange) => {
    const field = await input();
    // It takes back only the caller's own unanswered Allocate, whose id nobody else has.
    const { key, context } = readGrantCall(['Allocate'], field, new Access(exchange, this.setup));
    const callId = readKey(field.get('callId').string(), 'callId');
    return (await this.setup.allocator.ask('GiveBack', { ...key, callId }, context)).reply;
  };

  readonly HandOver: Calls['HandOver'] = async (input, exchange) => {
    this.membershipFor('HandOver', exchange).takeOver((await input()).value as RequestOf<'HandOver'>);
    return {};
  };

  readonly DialSet: Calls['DialSet'] = async (_input, exchange) => this.membershipFor('DialSet', exchange).dial();

  readonly ShareDemand: Calls['ShareDemand'] = async (input, exchange) => {
    const { autoscaler } = this.setup;
    this.requirePeer('ShareDemand', exchange);
    // Only gRPC has this call, so its types are checked.
    const { replica = '', calls = [], waiting = [] } = (await input()).value as Partial<Counts>;
    autoscaler?.demand.hear({ replica, calls, waiting }, true);
    return { sizesFleets: autoscaler !== undefined, fleets: autoscaler ? sizedFleetsIn(autoscaler.fleets) : [] };
  };

  private requirePeer(call: CallName, { caller }: Exchange): void {
    const { peerRule } = this.setup;
    if (caller.identity && !isPeer(caller, peerRule))
      throw new UsherError('PERMISSION_DENIED', `only the set's peer, ${quote(peerRule.name)}, may call ${call}`);
  }

  private membershipFor(call: CallName, exchange: Exchange): Membership {
    const { membership } = this.setup;
    if (!membership) throw new UsherError('FAILED_PRECONDITION', 'this replica runs without CLUSTER_SET');
    this.requirePeer(call, exchange);
    return membership;
  }
}
