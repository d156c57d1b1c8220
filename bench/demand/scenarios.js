import { CALLERS } from './callers.js';
import { callersOf } from './model.js';

const [MINUTE, HOUR] = [60, 3600];

/** Half an hour of quiet, a rise to 25 times that within a minute, a quarter of an hour there, and a slow fall. */
export function spikeAt(time) {
  const risen = Math.min(1, Math.max(0, (time - 30 * MINUTE) / MINUTE));
  return 0.2 + 4.8 * risen * Math.exp(-Math.max(0, time - 46 * MINUTE) / (20 * MINUTE));
}

const wave = (least, most, period) => (time) =>
  least + ((most - least) * (1 - Math.cos((2 * Math.PI * time) / period))) / 2;
const evening = wave(0.02, 0.5, 3 * HOUR);
const hourly = (count) => (time) => (time % HOUR === 20 * MINUTE ? count : 0);
const BACKGROUND = { make: CALLERS.waits, rateAt: () => 0.05 };
const threeHoursOf = (...streams) => ({ seconds: 3 * HOUR, streams });
const SPIKE = { seconds: 2 * HOUR, streams: [{ make: CALLERS.waits, rateAt: spikeAt }] };

/** A stream has callers a second, over time, or bursts of them. */
export const SCENARIOS = {
  spike: SPIKE,
  wave: { seconds: 24 * HOUR, streams: [{ make: CALLERS.waits, rateAt: wave(0.05, 1, 24 * HOUR) }] },
  trickle: { seconds: 24 * HOUR, streams: [{ make: CALLERS.waits, rateAt: () => 1 / MINUTE }] },
  'retry loops': threeHoursOf({ make: CALLERS.loopsWithoutKey, rateAt: evening }),
  'rare retry loops': { seconds: 12 * HOUR, streams: [{ make: CALLERS.loopsWithoutKey, rateAt: () => 3 / HOUR }] },
  'old build': threeHoursOf(BACKGROUND, { make: CALLERS.wantsOldBuild, rateAt: () => 0.5, burstAt: hourly(100) }),
  joins: threeHoursOf({ make: CALLERS.joins, rateAt: wave(0.1, 3, 3 * HOUR), burstAt: hourly(100) }),
  tournament: threeHoursOf(BACKGROUND, { make: CALLERS.keepsAsking, burstAt: hourly(100) }),
  'private rooms': threeHoursOf({ make: CALLERS.privateRoom, rateAt: evening, burstAt: hourly(60) }),
  'keyed repeats': threeHoursOf({ make: CALLERS.keepsAsking, rateAt: evening, burstAt: hourly(30) }),
  'new keys': threeHoursOf({ make: CALLERS.loopsWithNewKeys, rateAt: evening, burstAt: hourly(100) }),
  rounds: threeHoursOf({ make: CALLERS.waits, burstAt: (time) => (time % (3 * MINUTE) === 0 ? 100 : 0) }),
  conflicts: { ...SPIKE, conflicts: 0.5 },
  'no key, no retry': threeHoursOf({ make: CALLERS.asksOnceWithoutKey, rateAt: evening }),
  parties: threeHoursOf({ make: CALLERS.party, rateAt: wave(0.1, 3, 3 * HOUR) }),
  stall: {
    ...threeHoursOf({ make: CALLERS.keepsAsking, rateAt: evening }),
    isStalledAt: (time) => time >= HOUR && time < HOUR + 8 * MINUTE,
  },
  // A rollout every 20 minutes, with half a minute between replicas.
  restarts: { ...SPIKE, restartsAt: (time) => (time > 0 && time % 30 === 0 ? (time % (20 * MINUTE)) / 30 : undefined) },
};

/** What a policy plays. */
export const gameOf = (scenario, startUpSeconds, seed) => ({
  ...SCENARIOS[scenario],
  callers: callersOf(SCENARIOS[scenario], seed),
  startUpSeconds,
  seed,
});
