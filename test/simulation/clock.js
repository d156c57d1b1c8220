// Fake time for the simulations. Vitest's own fake timers look through every timer at each step, which doubles the run.
import os from 'node:os';
import FakeTimers from '@sinonjs/fake-timers';
import { afterEach, beforeAll, beforeEach } from 'vitest';
import { LOW_PRIORITY } from '../support/processes.js';

const FAKED = ['setTimeout', 'clearTimeout', 'setInterval', 'clearInterval', 'setImmediate', 'clearImmediate'];
let clock;

export function useSimulatedTime() {
  beforeAll(() => os.setPriority(Math.max(os.getPriority(), LOW_PRIORITY)));
  beforeEach(() => void (clock = FakeTimers.install({ now: 0, toFake: [...FAKED, 'Date', 'performance'] })));
  afterEach(() => void clock.uninstall());
}

export const advance = (ms) => clock.tickAsync(ms);

/** Drops every timer, and goes back to time 0. */
export const resetTime = () => clock.reset();
