import { isReachable, type ClusterNode, type GameServer } from '../allocation/game-server.js';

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
  /** A write showed that this version is outdated, and the newer one has not arrived. */
  readonly outdated: boolean;
}

/** Lower tiers are used first. */
export const Tier = { healthy: 0, cordoned: 1, notReady: 2 } as const;

export const tierOf = ({ node }: Listing): number =>
  !node ? Tier.healthy : !node.ready ? Tier.notReady : node.cordoned ? Tier.cordoned : Tier.healthy;

export const isUsable = ({ server, outdated }: Listing): boolean =>
  !server.deleting && !outdated && isReachable(server);

/** Anything that is kept up to date as listings come, change and go. */
export interface ListingIndex {
  readonly size: number;
  replace(before: Listing | undefined, after: Listing | undefined): void;
  loadChanged?(load: NodeLoad): void;
}
