import { callsOf, play } from './model.js';
import { bestBuffer, usherPolicy } from './policies.js';

const [MINUTE, HOUR] = [60, 3600];

/** Calls a second, over time. */
export const SCENARIOS = {
  // Half an hour of quiet, a rise to 25 times that within a minute, a quarter of an hour there, and a slow fall.
  spike: {
    seconds: 2 * HOUR,
    rateAt(time) {
      const risen = Math.min(1, Math.max(0, (time - 30 * MINUTE) / MINUTE));
      return 0.2 + 4.8 * risen * Math.exp(-Math.max(0, time - 46 * MINUTE) / (20 * MINUTE));
    },
  },
  wave: { seconds: 24 * HOUR, rateAt: (time) => 0.525 - 0.475 * Math.cos((2 * Math.PI * time) / (24 * HOUR)) },
  trickle: { seconds: 24 * HOUR, rateAt: () => 1 / MINUTE },
};

/** Usher, and then the best Buffer for its server-hours, on the same calls. */
export function contest({ scenario, startUpSeconds, replicas, seed }) {
  const calls = callsOf(SCENARIOS[scenario], seed);
  const usher = play(calls, startUpSeconds, seed, usherPolicy(replicas, seed));
  return { calls, usher, buffer: bestBuffer(calls, startUpSeconds, seed, usher, SCENARIOS[scenario].seconds / HOUR) };
}
