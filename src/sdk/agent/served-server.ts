import { merged } from '../../base/collections.js';
import { LAST_ALLOCATED, MAX_LIST_CAPACITY, type GameServer } from '../../model/game-server.js';
import { decodeGameServer, encodePatch, type GameServerJson } from '../../store/kubernetes/game-server-json.js';
import type { Maybe } from '../../store/kubernetes/objects.js';

/** Holds the id of the agent's newest write. That it exists tells a restarted agent that the game is one of its own. */
export const WRITE_ANNOTATION = 'usher.dev/sdk-write';

export interface HealthRules {
  readonly disabled: boolean;
  readonly periodSeconds: number;
  readonly failureThreshold: number;
  readonly initialDelaySeconds: number;
}

export interface DeclaredPort {
  readonly name?: string;
  readonly portPolicy?: string;
  readonly protocol?: string;
  readonly containerPort?: number;
  readonly hostPort?: number;
}

/** A GameServer as its own game sees and changes it. */
export interface ServedServer extends GameServer {
  /** In seconds since 1970; 0 if unset. */
  readonly createdAt: number;
  readonly deletedAt: number;
  readonly health: HealthRules;
  readonly declaredPorts: readonly DeclaredPort[];
  /** The Agones chart can raise the CRD's limit, which shows only in the capacities that the CRD has let in. */
  readonly listCapacityLimit: number;
  /** In milliseconds since 1970. */
  readonly reservedUntil: number | undefined;
  readonly writeId: string | undefined;
  /** The last-allocated value of the game's own newest Allocate call, if this agent knows it. */
  readonly ownStamp?: string | undefined;
  /** Without the counters and lists that only its spec has so far. */
  readonly stored: GameServer;
}

type Status = NonNullable<GameServerJson['status']>;

export interface ServedServerJson extends GameServerJson {
  readonly spec?: Maybe<
    Pick<Status, 'counters' | 'lists'> & {
      readonly ports?: Maybe<readonly DeclaredPort[]>;
      readonly health?: Maybe<Partial<HealthRules>>;
    }
  >;
  readonly status?: Maybe<Status & { readonly reservedUntil?: Maybe<string> }>;
}

const secondsOf = (time: Maybe<string>): number => (time ? Math.floor(Date.parse(time) / 1000) : 0);

/** The Agones webhook fills in these defaults. Without it, whoever serves the SDK must. */
export function healthRules(given: Maybe<Partial<HealthRules>>): HealthRules {
  const { disabled = false, periodSeconds = 0, failureThreshold = 0, initialDelaySeconds } = given ?? {};
  return {
    disabled,
    periodSeconds: periodSeconds || 5,
    failureThreshold: failureThreshold || 3,
    initialDelaySeconds: initialDelaySeconds ?? 5,
  };
}

export function decodeServedServer(json: ServedServerJson): ServedServer {
  const { metadata, spec, status } = json;
  const stored = decodeGameServer(json);
  const declared = decodeGameServer({
    metadata: { name: '' },
    status: { counters: spec?.counters, lists: spec?.lists },
  });
  return {
    ...stored,
    counters: merged(declared.counters, stored.counters),
    lists: merged(declared.lists, stored.lists),
    createdAt: secondsOf(metadata.creationTimestamp),
    deletedAt: secondsOf(metadata.deletionTimestamp),
    health: healthRules(spec?.health),
    declaredPorts: spec?.ports ?? [],
    listCapacityLimit: [...declared.lists.values(), ...stored.lists.values()].reduce(
      (limit, { capacity }) => Math.max(limit, capacity),
      MAX_LIST_CAPACITY,
    ),
    reservedUntil: status?.reservedUntil ? Date.parse(status.reservedUntil) : undefined,
    writeId: metadata.annotations?.[WRITE_ANNOTATION],
    stored,
  };
}

export function encodeServedPatch(before: ServedServer, after: ServedServer, writeId: string): string {
  const status: Record<string, unknown> = {};
  for (const key of ['nodeName', 'address', 'addresses', 'ports'] as const) {
    if (after[key] !== before[key]) status[key] = after[key];
  }
  if (after.reservedUntil !== before.reservedUntil) {
    status.reservedUntil = after.reservedUntil === undefined ? null : new Date(after.reservedUntil).toISOString();
  }
  const annotations = new Map(after.annotations).set(WRITE_ANNOTATION, writeId);
  return encodePatch(before.stored, { ...after, annotations }, status);
}

/**
 * Changes a server, or throws an UsherError. Pure, and run again whenever another writer got in first.
 * `seen` is the server as it was when the call arrived.
 */
export type Edit = (server: ServedServer, seen: ServedServer) => ServedServer;

/** If so, the game made its call without knowing of that allocation. */
export function wasAllocatedSince(server: ServedServer, seen: ServedServer): boolean {
  const stamp = server.annotations.get(LAST_ALLOCATED);
  if (server.state !== 'Allocated' || (stamp !== undefined && stamp === server.ownStamp)) return false;
  return seen.state !== 'Allocated' || stamp !== seen.annotations.get(LAST_ALLOCATED);
}
