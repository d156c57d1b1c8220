// The matchmaker against a real Usher, with the testing kit in the game's place.
import path from 'node:path';
import { startUsher } from 'usher-allocator/testing';
import { afterAll, beforeEach, describe, expect, it } from 'vitest';
import { Matchmaker } from './matchmaker.ts';

const PLAYERS = ['ann', 'bo', 'cy', 'di'];

const usher = await startUsher({ fleet: path.join(import.meta.dirname, 'fleet.yaml') });
afterAll(usher.stop);

describe('the matchmaker', () => {
  let matchmaker, game;
  beforeEach(() => {
    usher.reset();
    matchmaker = new Matchmaker(usher.client);
    game = usher.game(usher.servers()[0].name);
  });

  /** Resolves to the players' tickets. `whileLoading` runs before the game reports its map. */
  async function startMatch(whileLoading) {
    const tickets = Promise.all(PLAYERS.map((player) => matchmaker.join(player)));
    await game.untilAllocated();
    whileLoading?.();
    game.setLabel('loaded', game.server.labels.match);
    return tickets;
  }

  it('seats four players on one server, once its map has loaded', async () => {
    const tickets = await startMatch(() =>
      expect(game.server).toMatchObject({ annotations: { map: 'harbour' }, counters: { players: { count: 0 } } }),
    );
    expect(tickets).toEqual(
      PLAYERS.map(() => ({ server: game.name, host: '127.0.0.1', port: game.server.ports.game })),
    );
    expect(game.server.lists.expected.values.sort()).toEqual(PLAYERS);
  });

  it("gives a no-show's seat to the next player", async () => {
    await startMatch();
    for (const player of ['ann', 'bo', 'cy']) game.deleteListValue('expected', player);
    usher.lapse(game);
    expect((await matchmaker.join('eve')).server).toBe(game.name);
    expect(game.server.lists.players.values.sort()).toEqual(['ann', 'bo', 'cy', 'eve']);
  });

  it('takes the seats once if the reply is lost', async () => {
    await startMatch(() => usher.loseNextReply());
    expect(game.server.counters.players.count).toBe(4);
  });

  it('releases the server if its players cannot be seated', async () => {
    await expect(startMatch(() => usher.failNext({ call: 'allocate' }))).rejects.toMatchObject({ code: 'UNAVAILABLE' });
    expect(game.server.state).toBe('Shutdown');
  });
});
