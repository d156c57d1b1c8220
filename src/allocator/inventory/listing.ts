import { isReachable, type ClusterNode, type GameServer } from '../../model/game-server.js';

/** How many servers a node holds, over all namespaces, with pending changes counted. */
export interface NodeLoad {
  readonly name: string;
  allocated: number;
  ready: number;
}

/** A server as the indexes see it. A change to the server or its Node makes a new listing. */
export interface Listing {
  readonly server: GameServer;
  readonly load: NodeLoad;
  readonly node: ClusterNode | undefined;
  /** Its Fleet is rolling to another build. */
  readonly isOldBuild: boolean;
  /** This version is outdated, or a write on it is stuck. Either way, calls had better go elsewhere. */
  readonly outdated: boolean;
}

/** What the inventory keeps for one GameServer. Only the inventory changes it. */
export interface Entry {
  /** The newest version that the store has shown. */
  readonly observed: GameServer;
  /** That version with this replica's pending changes applied. */
  readonly listing: Listing;
  /** Its fleet label when first seen. Callers can change the label, and must not choose what metrics are filed under. */
  readonly fleet: string;
}

/** Lower tiers are used first. */
export const Tier = { healthy: 0, cordoned: 1, notReady: 2 } as const;

export const tierOf = ({ node }: Listing): number =>
  !node ? Tier.healthy : !node.ready ? Tier.notReady : node.cordoned ? Tier.cordoned : Tier.healthy;

export const isUsable = ({ server, outdated }: Listing): boolean =>
  !server.deleting && !server.isClosed && !outdated && isReachable(server);

/** Anything that is kept up to date as listings come, change and go. */
export interface ListingIndex {
  readonly size: number;
  replace(before: Listing | undefined, after: Listing | undefined): void;
  loadChanged?(load: NodeLoad): void;
}
