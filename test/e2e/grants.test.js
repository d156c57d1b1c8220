// Games that confirm their grants through whichever sidecar the run has.
import { afterAll, beforeAll, describe, it } from 'vitest';
import { usher } from '../support/replica.js';
import { eventually, flags, kubectl } from './support/cluster.js';
import {
  AGENT_NAMESPACE,
  connectToAllocator,
  GAME_NAMESPACES,
  requestFor,
  startFleet,
  startGame,
} from './support/games.js';

const namespace = GAME_NAMESPACES.none;
const BY_LABEL = { confirmWithinMs: 10_000, confirmLabels: 'agones.dev/sdk-loaded=true' };

describe.concurrent('a game on the stock SDK', () => {
  let allocator;
  beforeAll(async () => (allocator = await connectToAllocator()));
  afterAll(() => allocator.close());

  async function readyGame(name, { onTestFinished }) {
    const game = await startGame(name);
    onTestFinished(game.remove);
    await game.reaches('Ready');
    return game;
  }

  it('confirms by its label, and only then is the matchmaker answered', async (test) => {
    const game = await readyGame('loads', test);
    const request = { ...requestFor(game), metadata: { annotations: { 'e2e-order': 'load' } } };
    const options = { ...BY_LABEL, idempotencyKey: 'loads', replyWhen: 'confirmed', waitMs: 10_000 };
    test
      .expect((await allocator.allocate(request, options)).metadata.labels)
      .toMatchObject({ 'agones.dev/sdk-loaded': 'true' });
    test.expect((await allocator.getGrant({ namespace, idempotencyKey: 'loads' })).state).toBe('CONFIRMED');
  });

  it('is shut down if it never sets that label', async (test) => {
    const [game] = await startFleet('never-loads', 1, test);
    await allocator.allocate(requestFor(game), { ...BY_LABEL, idempotencyKey: 'never-loads', waitMs: 10_000 });
    const events = () =>
      kubectl('get', 'events', '-n', namespace, `--field-selector=involvedObject.name=${game.name},reason=Reclaimed`);
    test.expect(await eventually('the quiet time', events, 240)).toContain('had lapsed');
  });

  it('confirms player by player through a list, and the seat of a no-show comes back', async (test) => {
    const game = await readyGame('lobby', test);
    const join = (idempotencyKey, gameServerState, addValues) =>
      allocator.allocate(
        {
          namespace,
          gameServerSelectors: [{ matchLabels: { game: game.name }, gameServerState }],
          counters: { players: { action: 'Increment', amount: addValues.length } },
          lists: { players: { addValues }, expected: { addValues } },
          metadata: { annotations: { 'e2e-order': `arrive ${addValues[0]}` } },
        },
        { idempotencyKey, confirmWithinMs: 10_000, confirmList: 'expected', waitMs: 10_000 },
      );
    const isConfirmed = async (idempotencyKey) =>
      (await allocator.getGrant({ namespace, idempotencyKey })).state === 'CONFIRMED';
    await join('solo', 'READY', ['ann']);
    await eventually('ann to arrive', () => isConfirmed('solo'), 10);
    await join('party', 'ALLOCATED', ['bo', 'cy']);
    await eventually("cy's seat to lapse", () => isConfirmed('party'), 60);
    const { state, counters, lists } = (await game.stored()).status;
    test
      .expect([state, counters.players.count, lists.players.values, lists.expected.values ?? []])
      .toEqual(['Allocated', 2, ['ann', 'bo'], []]);
  });

  it('is listed by a command that is given only a kubeconfig context', async (test) => {
    const game = await readyGame('listed', test);
    const context = flags.context ?? (await kubectl('config', 'current-context')).trim();
    const args = [
      'servers',
      '--context',
      context,
      '--installation',
      AGENT_NAMESPACE,
      '-n',
      namespace,
      '-l',
      `game=${game.name}`,
    ];
    test.expect(await usher(args)).toMatchObject({ code: 0, stdout: test.expect.stringMatching(/listed +Ready/) });
  });
});
