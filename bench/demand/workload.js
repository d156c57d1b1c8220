// Sizing by demand beside the best Buffer, in a seeded model. It measures no time, so every run gives the same figures.
import fs from 'node:fs';
import { times } from '../../test/support/processes.js';
import { progress, sum } from '../figures.js';
import { WARM_UP_SECONDS } from './model.js';
import { plotSpike } from './plot.js';
import { describeBuffer } from './policies.js';
import { contest, SCENARIOS } from './scenarios.js';

const START_UPS_SECONDS = [20, 120];
/** The rule's constants were chosen on the seeds 1 to 4. */
const FIRST_SEED = 101;

export function demandWorkload(_name, { rounds, plot }) {
  const rows = {};
  for (const scenario of Object.keys(SCENARIOS)) {
    for (const startUpSeconds of START_UPS_SECONDS) {
      for (const replicas of [1, 3]) {
        const label = `${scenario}, ${startUpSeconds} s, ${replicas}`;
        progress(`demand: ${label}`);
        const runs = times(rounds, (round) =>
          contest({ scenario, startUpSeconds, replicas, seed: FIRST_SEED + round }),
        );
        const total = (read) => Math.round(sum(runs.map(read)));
        rows[label] = {
          calls: total(({ calls }) => sum(calls.slice(WARM_UP_SECONDS))),
          failed: total(({ usher }) => usher.failed),
          'server-hours': total(({ usher }) => usher.serverHours),
          'Buffer failed': total(({ buffer }) => buffer.failed),
          'Buffer server-hours': total(({ buffer }) => buffer.serverHours),
          'first Buffer': describeBuffer(runs[0].buffer.buffer),
        };
      }
    }
  }
  if (plot) fs.writeFileSync(plot, plotSpike(START_UPS_SECONDS, 3, FIRST_SEED));
  return rows;
}
