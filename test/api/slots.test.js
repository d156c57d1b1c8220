import { afterEach, beforeEach, describe, expect, it, vi } from 'vitest';
import { Slots } from '../../dist/api/kubernetes/slots.js';
import { times } from '../support/processes.js';
import { tick } from '../support/scripted-store.js';

describe("calls that hold the API server's slots", () => {
  beforeEach(() => void vi.useFakeTimers());
  afterEach(() => void vi.useRealTimers());

  function crowd(count) {
    const scene = { heardAt: performance.now(), fates: [] };
    const slots = new Slots({ silenceMsIn: () => performance.now() - scene.heardAt, report: { shed() {} } });
    scene.arrive = () => {
      const index = scene.fates.push('held') - 1;
      slots.letWork('default').then(
        () => (scene.fates[index] = 'in'),
        ({ wasNotRun }) => (scene.fates[index] = wasNotRun && 'refused'),
      );
    };
    times(count, scene.arrive);
    return scene;
  }

  it('all go in but the newest, which follows once a write is answered', async () => {
    const scene = crowd(7);
    await tick(1900);
    expect(scene.fates).toEqual([...times(6, () => 'in'), 'held']);
    scene.heardAt = performance.now();
    await tick(50);
    expect(scene.fates.at(-1)).toBe('in');
  });

  it('give up a slot when writes stay silent, and sooner the next time', async () => {
    const scene = crowd(7);
    await tick(2050);
    scene.arrive();
    await tick(0);
    scene.heardAt = performance.now();
    scene.arrive();
    await tick(250);
    expect(scene.fates.slice(6)).toEqual(['refused', 'refused', 'refused']);
  });

  it('are not held while they are few', async () => {
    const scene = crowd(4);
    await tick(0);
    expect(scene.fates).toEqual(times(4, () => 'in'));
  });
});
