// Fake time for the simulations. Vitest's own fake timers look through every timer at each step, which doubles the run.
import os from 'node:os';
import { promisify } from 'node:util';
import FakeTimers from '@sinonjs/fake-timers';
import { afterEach, beforeAll, beforeEach } from 'vitest';
import { LOW_PRIORITY } from '../support/processes.js';

const FAKED = ['setTimeout', 'clearTimeout', 'setInterval', 'clearInterval', 'setImmediate', 'clearImmediate'];
const realTurn = promisify(setImmediate);
let clock;

export function useSimulatedTime() {
  beforeAll(() => os.setPriority(Math.max(os.getPriority(), LOW_PRIORITY)));
  beforeEach(() => void (clock = FakeTimers.install({ now: 0, toFake: [...FAKED, 'Date', 'performance'] })));
  afterEach(() => void clock.uninstall());
}

/** Resolves once every promise that can settle has done so. */
const settled = () => new Promise((resolve) => queueMicrotask(() => process.nextTick(resolve)));

/** Like the clock's own `tickAsync`, but without a turn of the event loop for each timer. */
export async function advance(ms) {
  let isOver = false;
  await realTurn();
  clock.setTimeout(() => (isOver = true), ms);
  while (!isOver) {
    clock.next();
    await settled();
  }
}

/** Drops every timer, and goes back to time 0. */
export const resetTime = () => clock.reset();
