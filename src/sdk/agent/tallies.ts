import { quote, UsherError } from '../../protocol/errors.js';
import type { Counter, List } from '../../model/game-server.js';
import { wasAllocatedSince, type Edit, type ServedServer } from './served-server.js';

// Games look for "not found", "out of range" and "already exists" in these messages.
const outOfRange = (problem: string): UsherError => new UsherError('OUT_OF_RANGE', `out of range: ${problem}`);
const lesser = (a: bigint, b: bigint): bigint => (a < b ? a : b);

function named<T>(all: ReadonlyMap<string, T>, kind: string, name: string): T {
  const found = all.get(name);
  if (!found) throw new UsherError('NOT_FOUND', `${kind} not found: ${quote(name)}`);
  return found;
}

export const counterOf = (server: ServedServer, name: string): Counter => named(server.counters, 'counter', name);
export const listOf = (server: ServedServer, name: string): List => named(server.lists, 'list', name);

export interface CounterUpdate {
  readonly capacity: bigint | undefined;
  readonly count: bigint | undefined;
  readonly countDiff: bigint;
}

export const updateCounter =
  (name: string, update: CounterUpdate): Edit =>
  (server, seen) => {
    const counter = counterOf(server, name);
    const capacity = update.capacity ?? counter.capacity;
    if (capacity < 0n) throw outOfRange(`a capacity cannot be ${capacity}`);
    const inRange = (count: bigint) => {
      if (count < 0n || count > capacity)
        throw outOfRange(`the count would be ${count}, and must be from 0 to ${capacity}`);
      return count;
    };
    let count = update.count === undefined ? counter.count : inRange(update.count);
    if (update.countDiff !== 0n) count = inRange(count + update.countDiff);
    // A game that sets a count cannot have included seats that were granted while its call was under way.
    const granted = counter.count - (seen.counters.get(name)?.count ?? counter.count);
    if (update.count !== undefined && granted > 0n && wasAllocatedSince(server, seen)) count += granted;
    count = lesser(count, capacity);
    if (count === counter.count && capacity === counter.capacity) return server;
    return { ...server, counters: new Map(server.counters).set(name, { count, capacity }) };
  };

function withList(server: ServedServer, name: string, list: List): ServedServer {
  const isSame =
    JSON.stringify([list.capacity, list.values]) ===
    JSON.stringify([listOf(server, name).capacity, listOf(server, name).values]);
  return isSame ? server : { ...server, lists: new Map(server.lists).set(name, list) };
}

export const updateList =
  (
    name: string,
    update: { readonly capacity: bigint | undefined; readonly values: readonly string[] | undefined },
  ): Edit =>
  (server, seen) => {
    const list = listOf(server, name);
    const capacity = Number(update.capacity ?? list.capacity);
    if (capacity < 0 || capacity > server.listCapacityLimit)
      throw outOfRange(`a capacity must be from 0 to ${server.listCapacityLimit}`);
    const wanted = new Set(update.values ?? list.values);
    const known = new Set((wasAllocatedSince(server, seen) ? seen : server).lists.get(name)?.values);
    const kept = list.values.filter((value) => wanted.has(value) || !known.has(value));
    return withList(server, name, { capacity, values: [...new Set([...kept, ...wanted])].slice(0, capacity) });
  };

export const addListValue =
  (name: string, value: string): Edit =>
  (server) => {
    const { capacity, values } = listOf(server, name);
    if (values.length >= capacity) throw outOfRange(`list ${quote(name)} is full, at ${capacity}`);
    if (values.includes(value))
      throw new UsherError('ALREADY_EXISTS', `already exists: ${quote(value)} in list ${quote(name)}`);
    return withList(server, name, { capacity, values: [...values, value] });
  };

export const removeListValue =
  (name: string, value: string): Edit =>
  (server) => {
    const { capacity, values } = listOf(server, name);
    if (!values.includes(value)) throw new UsherError('NOT_FOUND', `not found: ${quote(value)} in list ${quote(name)}`);
    return withList(server, name, { capacity, values: values.filter((each) => each !== value) });
  };
