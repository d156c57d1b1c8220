// The bounds of sizing by demand, in the benchmark's model and on a seed that the rule was not tuned on.
import { expect, it } from 'vitest';
import { play } from '../../bench/demand/model.js';
import { bestBuffer, cheapestBuffer, usherPolicy } from '../../bench/demand/policies.js';
import { gameOf, SCENARIOS } from '../../bench/demand/scenarios.js';

/** The others take too long to play here. */
const SHORT = Object.keys(SCENARIOS).filter((name) => !['wave', 'trickle', 'conflicts'].includes(name));

function played(scenario, startUpSeconds) {
  const game = gameOf(scenario, startUpSeconds, 7);
  return [game, play(game, usherPolicy({ ...game, replicas: 3 }))];
}

it.each([20, 120])('fails a third as many callers as the best Buffer in a spike, with %i s to start', (seconds) => {
  const [game, usher] = played('spike', seconds);
  const buffer = bestBuffer(game, usher);
  expect(buffer.serverHours).toBeGreaterThan(0.98 * usher.serverHours);
  expect(usher.failed).toBeLessThan(buffer.failed / 3);
});

it.each(SHORT)('costs at most 1.5 times the cheapest Buffer that fails no more: %s', (scenario) => {
  const [game, usher] = played(scenario, 120);
  expect(usher.serverHours).toBeLessThan(1.5 * cheapestBuffer(game, usher).serverHours);
});
