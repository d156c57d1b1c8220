import { invalid } from '../protocol/errors.js';

/** One player's round trips in milliseconds, by cluster. A cluster that is missing or null was not reached. */
export type Pings = Readonly<Record<string, number | null | undefined>>;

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
  // Players report these themselves, and many games send -1 for a failed ping.
  const isMeasured = (ping: unknown): ping is number => typeof ping === 'number' && Number.isFinite(ping) && ping >= 0;
  return Object.keys(players[0] ?? {})
    .sort()
    .map((name) => ({ name, pings: players.map((player) => player[name]).filter(isMeasured) }))
    .filter(({ pings }) => pings.length === players.length)
    .map(({ name, pings }) => ({
      name,
      worst: pings.reduce((a, b) => Math.max(a, b)),
      sum: pings.reduce((a, b) => a + b),
    }))
    .filter(({ worst }) => worst <= maxPingMs)
    .sort((a, b) => a.worst - b.worst || a.sum - b.sum)
    .map(({ name }) => name);
}
