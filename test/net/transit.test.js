import { expect, it, onTestFinished, vi } from 'vitest';
import { Transit } from '../../dist/net/transport/transit.js';
import { times } from '../support/processes.js';

it("a busy connection's calls are charged for a ping's round trip, while it lasts and just after", () => {
  vi.useFakeTimers();
  onTestFinished(() => vi.useRealTimers());
  const pings = [];
  const transit = new Transit({ ping: (answered) => pings.push(answered) });
  const after = (ms) => (vi.advanceTimersByTime(ms), transit.msForCall());

  expect([Math.max(...times(19, () => after(100))), pings.length]).toEqual([0, 0]);
  expect([after(0), after(300), after(400)]).toEqual([0, 300, 700]);
  pings[0]();
  expect([after(900), after(100), pings.length]).toEqual([700, 0, 1]);
});
