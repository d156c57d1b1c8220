import { randomUUID } from 'node:crypto';
import type { Allocation, Call, GrantCall } from '../allocator/allocator.js';
import { factsOf } from '../allocator/grants/grant-calls.js';
import type { LocalAllocator } from '../allocator/local-allocator.js';
import { Field } from '../base/parsing/field.js';
import { pageTokenAfter, readServerFilter } from '../input/read-server-filter.js';
import { isPending } from '../ledger/pending.js';
import { LAST_ALLOCATED, type GameServer } from '../model/game-server.js';
import type { CallName, ReplyOf, RequestOf } from '../protocol/calls.js';
import { asUsherError, UsherError } from '../protocol/errors.js';
import type { Answer } from '../routing/cluster.js';
import { noGrantIn, NOT_RELEASED } from '../routing/key-search.js';
import { isSilence } from '../routing/silences.js';
import { allocationReply, detailsReply, factsReply, grantReply, timeReply } from './replies.js';
import type { Asking, ReachableCluster } from './scope.js';

type Names = Pick<ReachableCluster, 'name' | 'id' | 'label'>;
type Answering<Name extends CallName> = (
  local: LocalAllocator,
  request: RequestOf<Name>,
  context: Asking,
  label: string,
) => Promise<ReplyOf<Name>> | ReplyOf<Name>;

const grantCall = (request: RequestOf<'GetGrant'>, context: Asking): GrantCall => ({
  ...context,
  namespace: request.namespace ?? '',
  idempotencyKey: request.idempotencyKey ?? '',
  serverName: (request.gameServerName ?? '') || undefined,
  isPeek: request.peek,
});

const noGrant = ({ namespace }: RequestOf<'GetGrant'>) => Promise.reject(noGrantIn(namespace));

function serverReply(local: LocalAllocator, server: GameServer, cluster: string, isNamed: boolean) {
  const { source, ...described } = allocationReply(server, '');
  const ending = local.endingOf(server);
  const details = isNamed && local.detailsOf(server);
  const pending = server.ledger?.keyed.filter(isPending) ?? [];
  return {
    ...described,
    metadata: described.metadata ?? null,
    state: server.state,
    deleting: server.deleting,
    closed: server.isClosed,
    lastAllocatedAt: server.annotations.get(LAST_ALLOCATED) ?? '',
    pendingGrants: pending.map((record) => factsReply(factsOf(server, record))),
    cluster,
    emptySince: timeReply(ending?.emptySince),
    endsAt: timeReply(ending?.endsAt),
    keptBecause: ending?.keptBecause ?? '',
    details: details ? detailsReply(details) : null,
  };
}

/** The requests have been checked. */
const ANSWERS: { readonly [Name in CallName]?: Answering<Name> } = {
  GetGrant: async (local, request, context) =>
    grantReply((await local.getGrant(grantCall(request, context))) ?? (await noGrant(request))),
  Confirm: async (local, request, context) =>
    grantReply((await local.confirm(grantCall(request, context))) ?? (await noGrant(request))),
  async Release(local, request, context) {
    const release = await local.release(grantCall(request, context), request.keepServer === true);
    if (!release) return NOT_RELEASED;
    const { outcome, kept, serverName, endsAt } = release;
    return { outcome, kept: [...kept], gameServerName: serverName, endsAt: timeReply(endsAt) };
  },
  GiveBack: async (local, request, context) => ({
    outcome: await local.withdraw(grantCall(request, context), request.callId ?? ''),
  }),
  async FindGrant(local, request, context) {
    const survey = { ...grantCall(request, context), waits: request.waits === true };
    const { holdsKey, firstMatch = -1, grant = null } = await local.survey(survey);
    return { found: holdsKey, firstMatch: firstMatch + 1, grant, changes: local.changesIn(survey.namespace) };
  },
  async DryRun(local, _request, context) {
    const { match, shortfalls = [] } = context.match ? await local.dryRun(context.match) : {};
    const allocation = match ? allocationReply(match.server, 'local') : null;
    return { allocation, selector: match?.selector ?? '', shortfalls: [...shortfalls], unanswered: [] };
  },
  GetCapacity: (local, { namespace = '' }, _context, cluster) => ({
    fleets: local.capacity(namespace).map(({ states, freeSeats = [], demand = null, draining = false, ...fleet }) => ({
      ...fleet,
      states: Object.fromEntries(states),
      freeSeats: Object.fromEntries(freeSeats),
      cluster,
      draining,
      demand,
    })),
    clusters: [],
    peers: [],
    unanswered: [],
  }),
  async ListServers(local, request, context, cluster) {
    const { servers, hasMore } = await local.listServers(readServerFilter(new Field(request, 'json')), context);
    const last = hasMore ? servers.at(-1) : undefined;
    const nextPageToken = last ? pageTokenAfter(last.name) : '';
    const replies = servers.map((server) => serverReply(local, server, cluster, Boolean(request.gameServerName)));
    return { servers: replies, nextPageToken, unanswered: [] };
  },
};

/** This replica's own cluster. With `namespace`, every call is moved there. */
export class OwnCluster implements ReachableCluster {
  readonly isHere = true;
  readonly isServing = true;
  /** Its errors say when it is. */
  readonly isOutOfReach = false;
  readonly name: string;
  readonly id: string;
  readonly label: string;

  constructor(
    private readonly local: LocalAllocator,
    { name, id, label }: Names,
    readonly namespace?: string,
  ) {
    [this.name, this.id, this.label] = [name, id, label];
  }

  /** A write that lands after the call has moved on is given back. Until then, the later grant names it by its id. */
  async allocate(call: Call, isLast: boolean): Promise<Allocation> {
    const { idempotencyKey, callId, originId } = call.options;
    const ids =
      isLast || idempotencyKey === undefined ? undefined : { callId: randomUUID(), originId: callId ?? originId };
    try {
      return await this.local.allocate({
        ...call,
        request: this.moved(call.request),
        options: { ...call.options, ...ids },
      });
    } catch (thrown) {
      const error = asUsherError(thrown);
      if (!ids || error.wasNotRun || !isSilence(error)) throw error;
      throw Object.assign(new UsherError(error.code, error.message, error), { lostIds: [ids.callId] });
    }
  }

  async ask<Name extends CallName>(
    name: Name,
    request: RequestOf<Name>,
    context: Asking,
  ): Promise<Answer<ReplyOf<Name>>> {
    const answer = ANSWERS[name];
    if (!answer) throw new UsherError('UNIMPLEMENTED', `${name} is not a question for a cluster`);
    const reply = await answer(this.local, this.moved(request), context, this.label);
    return { reply, cluster: this.name, source: 'local' };
  }

  private moved<Request extends object>(request: Request): Request {
    return this.namespace ? { ...request, namespace: this.namespace } : request;
  }
}
