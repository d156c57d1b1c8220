// Which clusters a call prefers, by their priority and their players' pings. See docs/clusters.md.
import { invalid } from '../protocol/errors.js';
import { regionKey, worstPings, type RegionPings } from '../protocol/pings.js';
import type { Pings } from '../protocol/types.js';

/** Where a cluster is, and what it costs. */
export interface Place {
  readonly region: string;
  /** The lowest is used first. */
  readonly priority: number;
}

/** What a call says of its players. */
export interface Placing {
  readonly pings?: RegionPings | undefined;
  readonly maxPingMs?: number | undefined;
}

/** By the first number that differs. */
export function compareInTurn(a: readonly number[], b: readonly number[]): number {
  const at = a.findIndex((each, index) => each !== b[index]);
  return at < 0 ? 0 : Math.sign((a[at] ?? 0) - (b[at] ?? 0));
}

/** Undefined for a place that must not be used. */
function scoreOf({ region, priority }: Place, { pings, maxPingMs }: Placing): number[] | undefined {
  if (!pings) return [priority];
  const ping = pings.get(regionKey(region));
  if (maxPingMs === undefined) return [ping ?? Infinity, priority];
  return ping !== undefined && ping <= maxPingMs ? [priority, ping] : undefined;
}

/** The rank of each that may be used, the best first. Equals share a rank, and keep their order. */
export function ranksOf<Each>(
  items: readonly Each[],
  placeOf: (item: Each) => Place,
  placing: Placing,
): Map<Each, number> {
  const scored = items
    .flatMap((item) => {
      const score = scoreOf(placeOf(item), placing);
      return score ? [{ item, score }] : [];
    })
    .sort((a, b) => compareInTurn(a.score, b.score));
  const rankOf = (score: number[]) => scored.findIndex((each) => compareInTurn(each.score, score) === 0);
  return new Map(scored.map(({ item, score }) => [item, rankOf(score)]));
}

/**
 * The clusters that every player reaches within `maxPingMs`, for the `clusters` option: by the worst player's ping, and
 * then by the sum. It is empty if there is none.
 */
export function orderByPing(
  players: readonly Pings[],
  { maxPingMs = Infinity }: { maxPingMs?: number | undefined } = {},
): string[] {
  if (players.length === 0) throw invalid('players', 'must not be empty');
  if (!(maxPingMs >= 0)) throw invalid('maxPingMs', 'must be 0 or more');
  const sumOf = (name: string) => players.reduce((sum, player) => sum + (player[name] ?? 0), 0);
  const names = Object.keys(players[0] ?? {})
    .sort()
    .map((name) => ({ name, sum: sumOf(name) }))
    .sort((a, b) => a.sum - b.sum)
    .map(({ name }) => name);
  return [...ranksOf(names, (region) => ({ region, priority: 0 }), { pings: worstPings(players), maxPingMs }).keys()];
}
