// Sizing by demand beside Buffers and an oracle, in a seeded model. It measures no time, so every run gives the same figures.
import fs from 'node:fs';
import { times } from '../../test/support/processes.js';
import { progress, sum } from '../figures.js';
import { play, WARM_UP_SECONDS } from './model.js';
import { plotSpike } from './plot.js';
import { bestBuffer, cheapestBuffer, oracleHours, usherPolicy } from './policies.js';
import { gameOf, SCENARIOS } from './scenarios.js';

const START_UPS_SECONDS = [20, 120];
const REPLICAS = 3;
/** The rule's constants were chosen on the seeds 1 to 4. */
const FIRST_SEED = 101;

function contest(game) {
  const usher = play(game, usherPolicy({ ...game, replicas: REPLICAS }));
  const callers = sum(game.callers.slice(WARM_UP_SECONDS).map(({ length }) => length));
  return {
    callers,
    usher,
    best: bestBuffer(game, usher),
    cheapest: cheapestBuffer(game, usher),
    oracle: oracleHours(game),
  };
}

export function demandWorkload(_name, { rounds, plot }) {
  const rows = {};
  for (const scenario of Object.keys(SCENARIOS)) {
    for (const startUpSeconds of START_UPS_SECONDS) {
      const label = `${scenario}, ${startUpSeconds} s`;
      progress(`demand: ${label}`);
      const runs = times(rounds, (round) => contest(gameOf(scenario, startUpSeconds, FIRST_SEED + round)));
      const total = (read) => Math.round(sum(runs.map(read)));
      const ratios = runs.map(({ usher, cheapest }) => usher.serverHours / cheapest.serverHours);
      rows[label] = {
        callers: total(({ callers }) => callers),
        failed: total(({ usher }) => usher.failed),
        'server-hours': total(({ usher }) => usher.serverHours),
        'best Buffer failed': total(({ best }) => best?.failed ?? NaN),
        'cheapest Buffer server-hours': total(({ cheapest }) => cheapest.serverHours),
        'worst ratio to that': Number(Math.max(...ratios).toFixed(2)),
        'oracle server-hours': total(({ oracle }) => oracle),
      };
    }
  }
  if (plot) fs.writeFileSync(plot, plotSpike(START_UPS_SECONDS, REPLICAS, FIRST_SEED));
  return rows;
}
