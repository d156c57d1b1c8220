// The ways in which matchmakers call.
import { request, seats } from '../../test/support/fleet.js';
import { ARENA } from '../fleets.js';

export const SEATS = 16;
export const TEMPLATE = { labels: { ...ARENA, build: '2' }, ...seats(SEATS) };

const fromArena = (more) => ({ ...more, matchLabels: { ...ARENA, ...more?.matchLabels } });
const running = (selector) => ({ ...selector, gameServerState: 'ALLOCATED' });
const WHOLE = request({ gameServerSelectors: [fromArena()] });
const adding = (amount) => ({ counters: { players: { action: 'Increment', amount } } });
const withRoomFor = (size) => fromArena({ counters: { players: { minAvailable: size } } });
const parties = [1, 2, 3, 4, 5].map((size) =>
  request({ gameServerSelectors: [running(withRoomFor(size)), withRoomFor(size)], ...adding(size) }),
);

/**
 * One that wants a server. A call of its waits for `waitSeconds`. It makes `callsAtOnce` in a row every
 * `repeatSeconds`, until `patienceSeconds` have passed. With `size`, it shares a server with any other of its `lobby`.
 */
const caller = (more) => ({
  hasKey: true,
  waitSeconds: 0,
  repeatSeconds: Infinity,
  callsAtOnce: 1,
  patienceSeconds: 0,
  requestOf: () => WHOLE,
  ...more,
});
const waiting = (seconds, more) => caller({ waitSeconds: seconds, patienceSeconds: seconds, ...more });
const always = (one) => () => one;

/** Each makes one caller, from a source of chance. */
export const CALLERS = {
  waits: always(waiting(10)),
  keepsAsking: always(caller({ repeatSeconds: 5, patienceSeconds: 180 })),
  loopsWithoutKey: always(caller({ hasKey: false, repeatSeconds: 1, callsAtOnce: 10, patienceSeconds: 10 })),
  loopsWithNewKeys: always(caller({ hasKey: 'new', repeatSeconds: 1, patienceSeconds: 180 })),
  asksOnceWithoutKey: always(caller({ hasKey: false })),
  wantsOldBuild: always(
    caller({
      isHopeless: true,
      requestOf: always(request({ gameServerSelectors: [fromArena({ matchLabels: { build: '1' } })] })),
    }),
  ),
  // As on Agones' page "Player Capacity": the game adds the player.
  joins: always(
    waiting(10, {
      size: 1,
      lobby: 'any',
      requestOf: always(request({ gameServerSelectors: [running(withRoomFor(1)), withRoomFor(1)] })),
    }),
  ),
  party(random) {
    const size = [1, 1, 1, 2, 2, 3, 4, 5][Math.floor(random() * 8)];
    return waiting(10, { size, lobby: 'any', requestOf: () => parties[size - 1] });
  },
  privateRoom(random) {
    const labels = { room: String(Math.floor(random() * 1e9)) };
    const gameServerSelectors = [running(fromArena({ matchLabels: labels })), fromArena()];
    return waiting(60, { requestOf: () => request({ gameServerSelectors, metadata: { labels }, ...adding(2) }) });
  },
};
