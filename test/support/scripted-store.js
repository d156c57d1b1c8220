// One allocator under fake timers, on a store that a test can make misbehave.
import { vi } from 'vitest';
import { MemoryStore } from '../../dist/store/memory/memory-store.js';
import { callOf, memoryCluster, startAllocator } from './in-memory.js';
import { countBy, times } from './processes.js';

export const tick = (ms = 0) => vi.advanceTimersByTimeAsync(ms);
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
export const fleet = (count, extra) => times(count, (index) => ({ name: `gs-${index}`, ...extra }));
export const statesIn = (cluster) => countBy([...cluster.servers.items.values()], ({ state }) => state);

/** A memory store whose writes take `delayMs`, and follow `script` for as long as it has steps, and then `otherwise`. */
class ScriptedStore extends MemoryStore {
  script = [];
  otherwise = (real) => real();
  writes = [];
  delayMs = 5;
  #held;

  watchServers(namespace, watcher) {
    const changed = watcher.changed.bind(watcher);
    watcher.changed = (server) => (this.#held ? this.#held.push(() => changed(server)) : changed(server));
    super.watchServers(namespace, (this.watcher = watcher));
  }

  /** Returns a function that delivers all that was held back, in one piece. */
  stallWatch() {
    const held = (this.#held = []);
    return () => {
      this.#held = undefined;
      for (const deliver of held) deliver();
    };
  }

  async write(before, after, options) {
    const write = { before, after };
    this.writes.push(write);
    const real = (stored = after) => super.write(before, stored, { ...options, isWanted: () => true });
    const step = this.script.shift() ?? this.otherwise;
    await sleep(this.delayMs);
    return (write.outcome = await step(real, write));
  }
}

/** `allocate` resolves to the server or to the error. */
export async function stage(servers, setup, cluster = memoryCluster(servers)) {
  const store = new ScriptedStore(cluster);
  const allocator = await startAllocator(cluster, setup, store);
  const allocate = (json, options) =>
    allocator.allocate(callOf(json, options)).then(
      ({ server }) => server,
      (error) => error,
    );
  return { cluster, store, allocator, allocate };
}

export async function finished(promises, ms = 5000) {
  await tick(ms);
  return Promise.all(promises.map((promise) => Promise.race([promise, { name: `still waiting after ${ms} ms` }])));
}

export const outcomes = async (promises, ms) => (await finished(promises, ms)).map((each) => each.code ?? each.name);
