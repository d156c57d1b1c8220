import { afterEach, beforeEach, describe, expect, it, onTestFinished, vi } from 'vitest';
import { Reflector } from '../../dist/store/kubernetes/reflector.js';
import { Mirror } from '../../dist/store/mirror.js';

/** A store that changes every 100 ms, whose lists say its revision of `lagMs` ago. Every watch ends with `ending`. */
function follow(lagMs, ending) {
  const state = { restores: 0, lists: 0, paths: new Set(), lost: 0 };
  const revision = (agoMs = 0) => String(1000 + Math.floor((performance.now() - agoMs) / 100) - state.lost);
  const list = () => JSON.stringify({ metadata: { resourceVersion: revision(lagMs) }, items: [] });
  const api = {
    restoreListeners: new Set(),
    noteRestore: () => (state.restores++, api.restoreListeners.forEach((listener) => listener())),
    request: async ({ path }) => (state.paths.add(path), { status: 200, text: list() }),
    async stream(path, _timeoutMs, signal, receiver) {
      receiver.opened();
      const send = (event) => receiver.push(Buffer.from(`${JSON.stringify(event)}\n`));
      if (!path.includes('watch=true')) receiver.push(Buffer.from((state.lists++, list())));
      for (let tick = 0; path.includes('watch=true') && tick < 150 && !signal.aborted; tick++) {
        await new Promise((resolve) => setTimeout(resolve, 100));
        if (!state.lost) send({ type: 'BOOKMARK', object: { metadata: { resourceVersion: revision() } } });
        if (ending && tick === 149) send(ending);
      }
      return { status: 200 };
    },
  };
  const mirror = new Mirror({ idOf: () => '', set() {}, report: { listed() {}, watchFailing() {} } });
  const reflector = new Reflector(api, { path: '/all', revisionPath: '/one', decode: (item) => item }, mirror);
  onTestFinished(() => reflector.stop());
  return state;
}

describe("a list's revision", () => {
  beforeEach(() => void vi.useFakeTimers());
  afterEach(() => void vi.useRealTimers());

  it.each([
    ['when a watch is renewed', undefined, 1],
    ['after a watch has expired', { type: 'ERROR', object: { code: 410 } }, 4],
  ])('is no sign of a restore if it is a second behind, %s', async (_when, ending, leastLists) => {
    const state = follow(1000, ending);
    await vi.advanceTimersByTimeAsync(70_000);
    expect(state.restores).toBe(0);
    expect(state.lists).toBeGreaterThanOrEqual(leastLists);
  });

  it('is one if it stays behind, and is asked for by a list of one name', async () => {
    const state = follow(1000);
    await vi.advanceTimersByTimeAsync(14_900);
    state.lost = 500;
    await vi.advanceTimersByTimeAsync(4000);
    expect(state.restores).toBe(1);
    expect([...state.paths]).toEqual([expect.stringMatching(/^\/one\?fieldSelector=metadata\.name%3D[\w-]+$/)]);
  });
});
