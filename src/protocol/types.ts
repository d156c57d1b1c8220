/** A 64-bit integer. Use a bigint or a string above 2^53. */
export type Int64 = number | bigint | string;

export interface Selector {
  matchLabels?: Record<string, string>;
  matchExpressions?: { key: string; operator: 'In' | 'NotIn' | 'Exists' | 'DoesNotExist'; values?: string[] }[];
  gameServerState?: 'READY' | 'ALLOCATED';
  /** A maximum of 0 means none. */
  counters?: Record<string, { minCount?: Int64; maxCount?: Int64; minAvailable?: Int64; maxAvailable?: Int64 }>;
  lists?: Record<string, { containsValue?: string; minAvailable?: Int64; maxAvailable?: Int64 }>;
}

export interface Metadata {
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
}

export interface AllocationRequest {
  namespace: string;
  /** The first with any match wins. With none, any Ready server matches. */
  gameServerSelectors?: Selector[];
  scheduling?: 'Packed' | 'Distributed';
  priorities?: { type?: 'Counter' | 'List'; key: string; order?: 'Ascending' | 'Descending' }[];
  metadata?: Metadata;
  counters?: Record<string, { action?: 'Increment' | 'Decrement'; amount?: Int64; capacity?: Int64 }>;
  lists?: Record<string, { addValues?: string[]; deleteValues?: string[]; capacity?: Int64 }>;
  multiClusterSetting?: { enabled?: boolean; policySelector?: { matchLabels?: Record<string, string> } };
  /** @deprecated Use gameServerSelectors. */
  requiredGameServerSelector?: Selector;
  /** @deprecated Use gameServerSelectors. */
  preferredGameServerSelectors?: Selector[];
  /** @deprecated Use metadata. */
  metaPatch?: Metadata;
}

/** The server as the call left it. `JSON.stringify` writes its bigints as strings. */
export interface Allocation {
  gameServerName: string;
  address: string;
  addresses: { type: string; address: string }[];
  ports: { name: string; port: number }[];
  nodeName: string;
  /** "local", or the endpoint of the cluster that answered. */
  source: string;
  /** The cluster that the server is in. Absent if the allocator sent no name. */
  cluster?: string;
  /** Set by `allocate` if the grant was made for an earlier call with the same key. It is not enumerable. */
  isRepeat?: boolean;
  /** Set by `allocate` if something in the cluster removed Usher's record of the grant, so its key does not hold. */
  isUnrecorded?: boolean;
  metadata: Required<Metadata>;
  counters: Record<string, { count: bigint; capacity: bigint }>;
  lists: Record<string, { values: string[]; capacity: bigint }>;
}

/** Why one selector had no match. */
export interface Shortfall {
  selector: string;
  /** 0 suggests a misspelt label; otherwise the fleet exists. */
  matchedLabels: number;
  ruledOut: Record<string, number>;
}

/** A cluster that had to be left out. */
export interface Unanswered {
  cluster: string;
  cause: string;
}

export interface DryRun {
  /** Undefined if nothing matches. */
  allocation: Allocation | undefined;
  selector: string;
  shortfalls: Shortfall[];
  /** Absent if every cluster answered. */
  unanswered?: Unanswered[];
}

export interface Capacity {
  fleets: {
    namespace: string;
    fleet: string;
    states: Record<string, number>;
    cluster?: string;
    draining?: true;
    /** The room on its open, Allocated servers, by the name of a counter or list. Absent if they have none. */
    freeSeats?: Record<string, number>;
    /** Set if Usher's autoscaler webhook sizes it. Calls count in servers, and `size` is the webhook's last answer. */
    demand?: {
      perSecond: number;
      waiting: number;
      startUpSeconds: number;
      size: number;
      reason: string;
      askedSecondsAgo: number;
    };
  }[];
  peers: { namespace: string; policy: string; cluster: string; endpoint: string; state: string; cause: string }[];
  /** Each cluster's region and priority. Absent unless some cluster has set one. */
  clusters?: { name: string; region: string; priority: number }[];
  /** Clusters that did not answer, and whose fleets are missing. Absent if there is none. */
  unanswered?: Unanswered[];
}

/** One cluster behind the client's address. */
export interface ClusterStatus {
  /** Empty for Pods that send no name. */
  name: string;
  pods: number;
  servingPods: number;
  /** Calls with an unknown outcome there, which the client has yet to withdraw. */
  pendingWithdrawals: number;
}

/** Names a grant. */
export interface GrantRequest {
  namespace: string;
  idempotencyKey: string;
  /** The key's grant on any other server is then "not found", and that answer comes at once. */
  gameServerName?: string | undefined;
  /** If enabled, every cluster of the namespace's policies is asked. */
  multiClusterSetting?: AllocationRequest['multiClusterSetting'];
}

export interface LookUpRequest extends GrantRequest {
  /** No player will be sent to the server. Without this, the grant counts as answered, and is never given back. */
  peek?: boolean | undefined;
}

export interface ReleaseRequest extends GrantRequest {
  /** Leave the server Allocated for the rest of this match, even if nobody is left on it. */
  keepServer?: boolean | undefined;
}

/** Times are in RFC 3339, and empty where there is none. */
export interface PendingGrant {
  grantedAt: string;
  lapsesAt: string;
  /** The name of the client that it was made for. */
  client: string;
}

export interface Grant extends PendingGrant {
  /** The server as it is now. */
  allocation: Allocation;
  state: 'PENDING' | 'CONFIRMED';
  /** The values of the confirm list that lapsed while other players arrived. Those players have no seat. */
  lapsedValues: string[];
  /** Above the length of `lapsedValues` only if the server had no room to record them. */
  lapsedCount: number;
}

export interface Release {
  outcome: 'SHUT_DOWN' | 'RETURNED' | 'NOT_FOUND';
  /** What could not be undone, and why. */
  kept: string[];
  gameServerName: string;
  /** When the server ends if it stays empty, in RFC 3339. Absent if it has ended, or stays. */
  endsAt?: string;
}

/** Names either a server, or a Node for the namespace's servers that are on it now. */
export interface CloseRequest {
  namespace: string;
  gameServerName?: string | undefined;
  nodeName?: string | undefined;
  /** Opens them again. */
  undo?: boolean | undefined;
}

export interface ClosedServer {
  gameServerName: string;
  cluster?: string;
}

export interface ServerFilter {
  namespace: string;
  /** Only this server, which then has `details`. */
  gameServerName?: string | undefined;
  nodeName?: string | undefined;
  /** In the syntax of kubectl --selector. */
  labelSelector?: string | undefined;
  /** A GameServer state, such as Allocated. */
  state?: string | undefined;
  /** With containsValue: only servers whose list holds that value. */
  list?: string;
  containsValue?: string;
  allocatedBefore?: Date | string | undefined;
  /** The default is 100, and the most is 1,000. */
  pageSize?: number | undefined;
  pageToken?: string | undefined;
}

export interface Server extends Omit<Allocation, 'source' | 'isRepeat' | 'isUnrecorded'> {
  state: string;
  deleting: boolean;
  /** In RFC 3339. Empty if it has never been allocated. */
  lastAllocatedAt: string;
  pendingGrants: PendingGrant[];
  /** It matches no selector. This and the next three are absent where they do not apply. */
  closed?: boolean;
  /** Since when the answering replica has seen it empty. */
  emptySince?: string;
  /** When it ends if it stays empty. */
  endsAt?: string;
  /** Why a server that is empty, or may be, does not end. */
  keptBecause?: string;
  details?: ServerDetails;
}

export interface ServerDetails {
  /** The client that took it from Ready through Usher, and when. Empty if that is not recorded. */
  openedBy: string;
  openedAt: string;
  /** With and without keys. It is -1 unless Usher took the server from Ready. */
  standingGrants: number;
  keyedGrants: (PendingGrant & { keyHash: string })[];
  /** For an Allocated server: "empty", "occupied" or "unknown". */
  emptiness: string;
  /** Why an Allocated server does not end, in words. Empty if it is about to. */
  whyKept: string;
  /** Its Fleet is rolling to another build. */
  oldBuild: boolean;
}

export interface ServerPage {
  servers: Server[];
  /** Empty on the last page. */
  nextPageToken: string;
  /** Clusters whose servers this page skipped. Absent if there is none. */
  unanswered?: Unanswered[];
}

export interface CallOptions {
  /** For the whole call, retries included. */
  timeoutMs?: number | undefined;
  signal?: AbortSignal | undefined;
  /** A W3C trace context. The allocator logs its trace id. */
  traceparent?: string | undefined;
}

/** One player's round trips in milliseconds, by region. A region that is missing, null or negative was not reached. */
export type Pings = Readonly<Record<string, number | null | undefined>>;

export interface MatchOptions extends CallOptions {
  /** Skip servers on which an action would be clipped or skipped. */
  strict?: boolean | undefined;
  /** A Kubernetes label selector on the server's Node. */
  nodeSelector?: string | undefined;
  /** Among a selector's matches, first take those of the build that their Fleet is rolling to. */
  prefersNewest?: boolean | undefined;
  /** Try only these clusters, in this order. With `multiClusterSetting`, they are the policies' `clusterName`s. */
  clusters?: readonly string[] | undefined;
  /** One for each player. The region with the best ping for its worst player comes first. */
  pings?: readonly Pings[] | undefined;
  /** With `pings`: use no region with a worse ping, and the others by their clusters' priority. */
  maxPingMs?: number | undefined;
}

export interface AllocateOptions extends MatchOptions {
  /** Random if unset. Pass the match's id to make your own retries safe too. */
  idempotencyKey?: string | undefined;
  /** How long to wait for a match before "no capacity". */
  waitMs?: number | undefined;
  /** From 1 s to 1 h. The grant is released unless something confirms it in this time. It needs an idempotencyKey. */
  confirmWithinMs?: number | undefined;
  /** A label selector. The game confirms the grant by making its labels match. */
  confirmLabels?: string | undefined;
  /** A list that the request adds values to. The game confirms each player by deleting that value. */
  confirmList?: string | undefined;
  /** Reply only once the game has confirmed by labels, and try another server if it does not. */
  replyWhen?: 'confirmed' | undefined;
  /**
   * Says that no call with this key has been sent before, by anyone. The answer then comes sooner. If that is untrue,
   * the key may get a second server. It is the default where the client makes up the key.
   */
  isFirst?: boolean | undefined;
  /**
   * With `isFirst`, a Pod of a cluster set tries its own cluster first, and not the key's. Safe only if copies of the call
   * never overlap. It is the default where the client makes up the key.
   */
  prefersNear?: boolean | undefined;
  /** Says that an earlier call with this key may have been granted. The allocator then looks harder for that grant. */
  isRetry?: boolean | undefined;
  /**
   * Lets `giveBack` withdraw this call later, which the client then leaves to you. After an unknown outcome, such a call
   * never moves to another cluster, and with `isFirst` it is not repeated at all.
   */
  callId?: string | undefined;
  /** The same as `callId`, for a call with `multiClusterSetting`. It goes with the call to other clusters. */
  originId?: string | undefined;
  /** Use only the first so many selectors. Failover between clusters sets this. */
  maxSelectors?: number | undefined;
  /** Refuse the call at once while writes hang. Failover between clusters sets this. */
  hasFallback?: boolean | undefined;
  /** The ids of this call's earlier attempts that are being withdrawn. Failover between clusters sets this. */
  replaces?: readonly string[] | undefined;
}

/** PEM text, or the path of a file that is read again when it changes. */
export type Pem = string | Buffer | { file: string };

export interface TlsOptions {
  /** A folder with ca.crt, tls.crt and tls.key, such as the chart's client Secret. The options below override it. */
  dir?: string | undefined;
  /** The system's roots if unset. */
  ca?: Pem | undefined;
  cert?: Pem | undefined;
  key?: Pem | undefined;
  /** The name that the server's certificate must have, if not the one that is dialled. */
  serverName?: string | undefined;
}

export interface ClientOptions {
  /** host:port, or several. Calls go in turn to every address that they resolve to. The port defaults to 443. */
  address: string | readonly string[];
  /** False for plaintext. */
  tls: TlsOptions | false;
  /** In place of a client certificate. A file is read again when it changes. */
  token?: string | { file: string } | undefined;
  /** Of a call, on top of the time that it asks to wait. The default is 30 s. */
  timeoutMs?: number | undefined;
  /** Attempts per call. The default is 5; 1 turns retries off. */
  maxAttempts?: number | undefined;
  /** With no usable address, wait for one until the deadline. The default is true; false fails at once. */
  waitForReady?: boolean | undefined;
  /** Retries earned by each call, on top of a reserve of 100. The default is 0.2. */
  retryRatio?: number | undefined;
  /** How often names are resolved and TLS files are read. The default is 3 s. */
  refreshMs?: number | undefined;
  /** Asked in place of the system's resolver, as ip or ip:port. */
  dnsServers?: readonly string[] | undefined;
  /** Ask a Pod that serves a cluster set about its own cluster only. The default is false. */
  local?: boolean | undefined;
}

export interface SilentAddress {
  address: string;
  cause: string;
}
