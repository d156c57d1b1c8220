import { invalid } from './errors.js';
import type { AllocateOptions, CallOptions } from './types.js';

export type OptionName = Exclude<keyof AllocateOptions, keyof CallOptions>;
export type OptionKind = 'key' | 'duration' | 'boolean' | 'selector' | 'moment' | 'names' | 'count' | 'pings' | 'ping';

export interface OptionRule {
  readonly header: string;
  readonly kind: OptionKind;
  /**
   * "match": it changes which server is chosen, or what is written to it. A dry run takes it, a key compares it, and
   * other clusters are told it.
   * "grant": it sets the confirm rule of a new grant. Other clusters are told it, but a key does not compare it.
   * "place": it decides between clusters. A dry run takes it, but a key does not compare it, and no other cluster is told.
   * "call": it is about one attempt at a call, and may differ between copies. It does not reach other clusters by itself.
   */
  readonly scope: 'match' | 'grant' | 'place' | 'call';
  /** Its flag and help in `usher allocate`, if it has one. */
  readonly flag?: readonly [flags: string, help: string];
}

/** Every option that travels as a header. The client, the server, forwarding and the command line all read this. */
export const CALL_OPTIONS = {
  idempotencyKey: {
    header: 'idempotency-key',
    kind: 'key',
    scope: 'call',
    flag: ['--idempotency-key <key>', 'every call with this key gets the same server'],
  },
  waitMs: {
    header: 'usher-wait',
    kind: 'duration',
    scope: 'call',
    flag: ['--wait <duration>', 'how long to wait for a match'],
  },
  strict: {
    header: 'usher-strict',
    kind: 'boolean',
    scope: 'match',
    flag: ['--strict', 'skip servers on which an action would be clipped or skipped'],
  },
  nodeSelector: {
    header: 'usher-node-selector',
    kind: 'selector',
    scope: 'match',
    flag: ['--node-selector <labels>', "a label selector on the server's Node"],
  },
  prefersNewest: {
    header: 'usher-prefer-newest',
    kind: 'boolean',
    scope: 'match',
    flag: ['--prefer-newest', 'first take servers of the build that their Fleet is rolling to'],
  },
  confirmWithinMs: {
    header: 'usher-confirm-within',
    kind: 'duration',
    scope: 'grant',
    flag: ['--confirm-within <duration>', 'release the grant unless something confirms it in this time'],
  },
  confirmLabels: {
    header: 'usher-confirm-labels',
    kind: 'selector',
    scope: 'grant',
    flag: ['--confirm-labels <labels>', 'the game confirms by making its labels match this selector'],
  },
  confirmList: {
    header: 'usher-confirm-list',
    kind: 'key',
    scope: 'grant',
    flag: ['--confirm-list <list>', 'the game confirms each player by deleting their value from this list'],
  },
  replyWhen: {
    header: 'usher-reply-when',
    kind: 'moment',
    scope: 'grant',
    flag: ['--reply-when <confirmed>', 'reply only once the game has confirmed, and else try another server'],
  },
  clusters: {
    header: 'usher-clusters',
    kind: 'names',
    scope: 'place',
    flag: ['--clusters <a,b>', 'try only these clusters, in this order'],
  },
  pings: {
    header: 'usher-pings',
    kind: 'pings',
    scope: 'place',
    flag: [
      '--pings <eu=20,us=90;...>',
      "each player's milliseconds by region; the nearest region comes first (repeatable)",
    ],
  },
  maxPingMs: {
    header: 'usher-max-ping',
    kind: 'ping',
    scope: 'place',
    flag: ['--max-ping <ms>', 'use no region with a worse ping, and the others by priority'],
  },
  isFirst: { header: 'usher-first', kind: 'boolean', scope: 'call' },
  prefersNear: { header: 'usher-near', kind: 'boolean', scope: 'call' },
  isRetry: { header: 'usher-retry', kind: 'boolean', scope: 'call' },
  callId: { header: 'usher-call-id', kind: 'key', scope: 'call' },
  originId: { header: 'usher-origin-id', kind: 'key', scope: 'call' },
  maxSelectors: { header: 'usher-max-selectors', kind: 'count', scope: 'call' },
  hasFallback: { header: 'usher-has-fallback', kind: 'boolean', scope: 'call' },
  // Replicas of 7095244 refuse a header that starts with usher- and that they do not know.
  replaces: { header: 'x-usher-replaces', kind: 'names', scope: 'call' },
} as const satisfies Record<OptionName, OptionRule>;

export const OPTION_RULES = Object.entries(CALL_OPTIONS) as readonly (readonly [OptionName, OptionRule])[];

export const MATCH_RULES = OPTION_RULES.filter(([, { scope }]) => scope === 'match');

export const DRY_RUN_RULES = OPTION_RULES.filter(([, { scope }]) => scope === 'match' || scope === 'place');

export const FORWARDED_RULES = OPTION_RULES.filter(([, { scope }]) => scope === 'match' || scope === 'grant');

/** Refuses options that do not go together. `nameOf` gives each the name that its caller knows. */
export function checkPlacing(
  { clusters, pings, maxPingMs }: Partial<Record<OptionName, unknown>>,
  nameOf: (option: OptionName) => string,
): void {
  if (maxPingMs !== undefined && !pings) throw invalid(nameOf('maxPingMs'), `needs ${nameOf('pings')}`);
  if (clusters && pings) throw invalid(nameOf('clusters'), `cannot be used with ${nameOf('pings')}`);
}

/** The options that bear on which servers have room for the call. */
export const matchingOptions = (options: AllocateOptions): AllocateOptions =>
  Object.fromEntries(FORWARDED_RULES.map(([name]) => [name, options[name]]));

/** How many servers a call with `replyWhen` tries. */
export const SERVERS_AWAITED = 3;
const LATEST_LAPSE_MS = 10_000;

/** The longest that a call may spend waiting for games to confirm. */
export const loadingAllowanceMs = ({
  replyWhen,
  confirmWithinMs = 0,
}: Pick<AllocateOptions, 'replyWhen' | 'confirmWithinMs'>): number =>
  replyWhen ? SERVERS_AWAITED * (confirmWithinMs + LATEST_LAPSE_MS) : 0;

/** Long enough for the caller's retry to adopt a whole server that would otherwise be shut down. */
export const RETRY_GRACE_MS = 2000;

/** A cluster that has given no service for this long is out of reach. Until then, calls that need its answer wait. */
export const OUT_OF_REACH_MS = 4000;

/** How many of a call's lost attempts a later one names. */
export const MOST_REPLACED = 3;

/** On every reply: the cluster of the Pod that sends it. */
export const CLUSTER_HEADER = 'usher-cluster';
/** On every reply: what tells that cluster from another of the same name. */
export const CLUSTER_ID_HEADER = 'usher-cluster-id';
/** On every reply of a Pod that serves a cluster set: a hash of its CLUSTER_SET. */
export const CLUSTER_SET_HEADER = 'usher-cluster-set';
/** On such a Pod's replies to its peers: the other clusters that it knows. */
export const SEEN_CLUSTERS_HEADER = 'usher-seen-clusters';
/** On the same replies: the Pod's own name, by which it knows itself among its cluster's addresses. */
export const REPLICA_HEADER = 'usher-replica';
/** On every reply, where they are set: CLUSTER_REGION and CLUSTER_PRIORITY. */
export const REGION_HEADER = 'usher-cluster-region';
export const PRIORITY_HEADER = 'usher-cluster-priority';
/** On every reply while the cluster is draining, and has no match left. */
export const DRAINED_HEADER = 'usher-cluster-drained';
/** On the reply with a grant: the cluster that its server is in. */
export const SOURCE_CLUSTER_HEADER = 'usher-source-cluster';

/** On any call: a Pod that serves a cluster set is to answer for its own cluster alone. */
export const LOCAL_HEADER = 'usher-local';
/** On a call from one Pod of a set to another: who the original caller is. */
export const FORWARDED_FOR_HEADER = 'usher-forwarded-for';

/** On the reply to an Allocate call whose grant was made for an earlier call with the same key. */
export const REPEAT_HEADER = 'usher-repeat';
/** On the reply to an Allocate call whose grant was stored without its ledger. */
export const UNRECORDED_HEADER = 'usher-unrecorded';

/** It must fit in a header, and in a list with commas. */
export const isClusterName = (name: unknown): boolean =>
  typeof name === 'string' && /^(?! )[ -+\--~]{1,253}(?<! )$/.test(name);
export const CLUSTER_NAME_HINT = '1 to 253 printable ASCII characters, with no comma';

/** The trailer on an error which says that the call was turned away before anything was done for it. */
export const NOT_RUN_TRAILER = 'usher-not-run';
/** Beside that, if the whole cluster is overloaded. It is gRPC's own, so stock clients that retry wait that long first. */
export const PUSHBACK_TRAILER = 'grpc-retry-pushback-ms';
