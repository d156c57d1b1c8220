import type { AllocateOptions, CallOptions } from './types.js';

export type OptionName = Exclude<keyof AllocateOptions, keyof CallOptions>;
export type OptionKind = 'key' | 'duration' | 'boolean' | 'selector' | 'moment' | 'names' | 'count';

export interface OptionRule {
  readonly header: string;
  readonly kind: OptionKind;
  /**
   * "match": it changes which server is chosen, or what is written to it. A dry run takes it, a key compares it, and
   * other clusters are told it.
   * "grant": it sets the confirm rule of a new grant. Other clusters are told it, but a key does not compare it.
   * "call": it is about one attempt at a call, and may differ between copies. It does not reach other clusters by itself.
   */
  readonly scope: 'match' | 'grant' | 'call';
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
    scope: 'call',
    flag: ['--clusters <a,b>', 'try only these clusters, in this order'],
  },
  isFirst: { header: 'usher-first', kind: 'boolean', scope: 'call' },
  prefersNear: { header: 'usher-near', kind: 'boolean', scope: 'call' },
  isRetry: { header: 'usher-retry', kind: 'boolean', scope: 'call' },
  callId: { header: 'usher-call-id', kind: 'key', scope: 'call' },
  originId: { header: 'usher-origin-id', kind: 'key', scope: 'call' },
  maxSelectors: { header: 'usher-max-selectors', kind: 'count', scope: 'call' },
  hasFallback: { header: 'usher-has-fallback', kind: 'boolean', scope: 'call' },
} as const satisfies Record<OptionName, OptionRule>;

export const OPTION_RULES = Object.entries(CALL_OPTIONS) as readonly (readonly [OptionName, OptionRule])[];

export const MATCH_RULES = OPTION_RULES.filter(([, { scope }]) => scope === 'match');

/** The options that bear on which servers have room for the call. */
export const matchingOptions = (options: AllocateOptions): AllocateOptions =>
  Object.fromEntries(OPTION_RULES.flatMap(([name, { scope }]) => (scope === 'call' ? [] : [[name, options[name]]])));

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

/** On every reply: the cluster of the Pod that sends it. */
export const CLUSTER_HEADER = 'usher-cluster';
/** On every reply: what tells that cluster from another of the same name. */
export const CLUSTER_ID_HEADER = 'usher-cluster-id';
/** On every reply of a Pod that serves a cluster set: a hash of its CLUSTER_SET. */
export const CLUSTER_SET_HEADER = 'usher-cluster-set';
/** On such a Pod's replies to its peers: the other clusters that it knows, as id:name with commas between them. */
export const KNOWN_CLUSTERS_HEADER = 'usher-known-clusters';
/** On the same replies: the Pod's own name, by which it knows itself among its cluster's addresses. */
export const REPLICA_HEADER = 'usher-replica';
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
