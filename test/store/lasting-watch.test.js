import { expect, it, onTestFinished, vi } from 'vitest';
import { Reflector } from '../../dist/store/kubernetes/reflector.js';
import { Mirror } from '../../dist/store/mirror.js';

it('a lasting watch that a restore has left silent is replaced, though its pings are answered', async () => {
  vi.useFakeTimers();
  onTestFinished(() => vi.useRealTimers());
  let store = { metadata: { resourceVersion: '90' }, items: [{ state: 'Allocated' }] };
  const api = {
    canPing: true,
    restoreListeners: new Set(),
    noteRestore: () => api.restoreListeners.forEach((listener) => listener()),
    request: async () => ({ status: 200, text: JSON.stringify(store) }),
    async stream(path, _timeoutMs, signal, receiver) {
      receiver.opened();
      if (path.includes('watch=true')) {
        const pings = setInterval(receiver.pinged, 10_000);
        await new Promise((resolve) => signal.addEventListener('abort', resolve));
        clearInterval(pings);
      } else receiver.push(Buffer.from(JSON.stringify(store)));
      return { status: 200 };
    },
  };
  const states = [];
  const report = { listed() {}, watchFailing() {} };
  const mirror = new Mirror({ idOf: () => 'one', set: (_id, { state }) => states.push(state), report });
  const reflector = new Reflector(
    api,
    { path: '/', decode: (item) => item, isLasting: true, revisionPath: '/' },
    mirror,
  );
  onTestFinished(() => reflector.stop());

  await vi.advanceTimersByTimeAsync(60_000);
  store = { metadata: { resourceVersion: '40' }, items: [{ state: 'Ready' }] };
  await vi.advanceTimersByTimeAsync(21_000);
  expect(states).toEqual(['Allocated', 'Ready']);
});
