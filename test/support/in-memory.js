// Allocators in this process, on the memory store.
import { LocalAllocator } from '../../dist/allocator/local-allocator.js';
import { MemoryCluster } from '../../dist/store/memory/memory-cluster.js';
import { MemoryStore } from '../../dist/store/memory/memory-store.js';
import { request, seeded, server } from './fleet.js';

export const QUIET = {
  wrote() {},
  queued() {},
  shed() {},
  gaveBack() {},
  kept() {},
  reclaimed() {},
  couldNotReclaim() {},
  badAnnotation() {},
  madePending() {},
  lapsed() {},
  lostLedger() {},
  restored() {},
  listed() {},
  watchFailing() {},
};
let replicas = 0;

export function memoryCluster(descriptions = []) {
  const cluster = new MemoryCluster();
  for (const description of descriptions) cluster.put(server(description));
  cluster.get = (name) => cluster.servers.items.get(`default/${name}`);
  return cluster;
}

export function allocatorOn(store, setup = {}) {
  const replica = `replica.${String(++replicas).padStart(6, '0')}`;
  const defaults = { replica, namespaces: [], limits: { maxConcurrent: 64 }, report: QUIET, random: seeded(replicas) };
  return new LocalAllocator(store, { ...defaults, ...setup }).start();
}

export async function startAllocator(cluster, setup, store = new MemoryStore(cluster)) {
  const allocator = allocatorOn(store, setup);
  await Promise.resolve();
  return allocator;
}

export const callOf = (json, { timeoutMs = 30_000, signal = new AbortController().signal, ...options } = {}) => ({
  request: request(json),
  options,
  deadline: performance.now() + timeoutMs,
  signal,
});

export const grantCallOf = (idempotencyKey, { timeoutMs = 30_000, ...more } = {}) => ({
  namespace: 'default',
  idempotencyKey,
  deadline: performance.now() + timeoutMs,
  signal: new AbortController().signal,
  ...more,
});
