import { expect, it } from 'vitest';
import { fleetSampler } from '../../dist/app/telemetry/fleet-samples.js';

it('keeps Ready at 0 for a Fleet that has run out, and for an hour after its last server', () => {
  const sample = fleetSampler();
  const at = (minutes, states) => {
    const fleets = states ? [{ namespace: 'games', fleet: 'arena', states: new Map(Object.entries(states)) }] : [];
    return Object.fromEntries(sample(fleets, minutes * 60_000).map(([{ state }, count]) => [state, count]));
  };
  expect(at(0, { Ready: 2 })).toEqual({ Ready: 2, Allocated: 0 });
  expect(at(1, { Allocated: 1, Unhealthy: 1 })).toEqual({ Ready: 0, Allocated: 1, Unhealthy: 1 });
  expect([at(2), at(60)]).toEqual([
    { Ready: 0, Allocated: 0 },
    { Ready: 0, Allocated: 0 },
  ]);
  expect(at(62)).toEqual({});
});
