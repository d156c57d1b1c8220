// The header usher-pings: `eu=20,us=90;eu=35,us=110`, with one group for each player.
import { invalid, quote } from './errors.js';
import type { Pings } from './types.js';

/** The worst player's milliseconds, by `regionKey`, for the regions that every player has measured. */
export type RegionPings = ReadonlyMap<string, number>;

const MOST_PLAYERS = 1000;
const MOST_REGIONS = 100;
const NUMBER = /^(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d{1,2})?$/i;
/** Stands in where the players have no region in common, since the header cannot be empty. */
const NO_REGION = '?';

export const REGION_HINT = '1 to 253 printable ASCII characters, with none of , ; = and ?';

/** Letter case and spaces do not matter. */
export const regionKey = (name: string): string => name.replace(/\s+/g, '').toLowerCase();

export const isRegionName = (name: string): boolean => /^(?! )[ -~]{1,253}(?<! )$/.test(name) && !/[,;=?]/.test(name);

/** Undefined unless it is a number of milliseconds. */
export const parsePing = (text: string): number | undefined =>
  NUMBER.test(text) && Number(text) < Infinity ? Number(text) : undefined;

function worstOf(players: readonly (readonly (readonly [region: string, ms: number])[])[]): RegionPings {
  const regions = new Map<string, { worst: number; players: Set<unknown> }>();
  for (const player of players) {
    for (const [name, ms] of player) {
      const region = regions.get(regionKey(name)) ?? { worst: 0, players: new Set() };
      regions.set(regionKey(name), { worst: Math.max(region.worst, ms), players: region.players.add(player) });
    }
  }
  return new Map(
    [...regions].flatMap(([key, each]) => (each.players.size < players.length ? [] : [[key, each.worst]])),
  );
}

export function worstPings(players: readonly Pings[]): RegionPings {
  // Players report these themselves, and many games send -1 for a failed ping.
  const isMeasured = (entry: [string, unknown]): entry is [string, number] =>
    typeof entry[1] === 'number' && Number.isFinite(entry[1]) && entry[1] >= 0;
  return worstOf(players.map((player) => Object.entries(player).filter(isMeasured)));
}

function checkCounts(field: string, players: number, regions: Iterable<string>): void {
  if (players > MOST_PLAYERS) throw invalid(field, `must have ${MOST_PLAYERS} players at most, not ${players}`);
  const { size } = new Set(Array.from(regions, regionKey));
  if (size > MOST_REGIONS) throw invalid(field, `must name ${MOST_REGIONS} regions at most, not ${size}`);
}

export function parsePings(text: string, field: string): RegionPings {
  const groups = text.replace(/\s+/g, '').replace(/;$/, '').split(';');
  checkCounts(field, groups.length, []);
  const players = groups.map((group, index) =>
    group.split(',').map((pair) => {
      const [, region, number = ''] = /^([^=]+)=(.*)$/.exec(pair) ?? [];
      const ms = parsePing(number);
      if (region !== undefined && ms !== undefined) return [region, ms] as const;
      throw invalid(
        field,
        `player ${index + 1} has ${quote(pair)}, but a ping is region=milliseconds, 0 or more, as in eu=20`,
      );
    }),
  );
  checkCounts(
    field,
    players.length,
    players.flat().map(([region]) => region),
  );
  return worstOf(players);
}

/** For the client's option. */
export function checkPings(players: unknown): void {
  const isPlayer = (each: unknown): each is Pings => typeof each === 'object' && each?.constructor !== Map && !!each;
  if (!Array.isArray(players) || players.length === 0 || !players.every(isPlayer))
    throw invalid('pings', 'must be an array with an object for each player, such as [{ eu: 20 }]');
  const isOdd = (ping: unknown) => ping !== null && ping !== undefined && typeof ping !== 'number';
  if (players.some((player) => Object.values(player).some(isOdd)))
    throw invalid('pings', 'each must be a number, or null');
  const regions = players.flatMap((player) => Object.keys(player));
  checkCounts('pings', players.length, regions);
  const odd = regions.find((name) => !isRegionName(name.trim()) && name !== NO_REGION);
  if (odd !== undefined) throw invalid('pings', `a region's name must have ${REGION_HINT}, unlike ${quote(odd)}`);
}

/** One player who stands for them all, which keeps the header short. */
export const asOnePlayer = (pings: RegionPings): Pings =>
  pings.size > 0 ? Object.fromEntries(pings) : { [NO_REGION]: 0 };

export const formatPings = (players: readonly Pings[]): string =>
  Object.entries(asOnePlayer(worstPings(players)))
    .map((pair) => pair.join('='))
    .join();
