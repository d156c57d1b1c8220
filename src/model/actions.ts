import { merged, NOTHING } from '../base/collections.js';
import { MAX_LIST_CAPACITY, type Counter, type GameServer, type List } from './game-server.js';
import type { Effects } from './ledger-types.js';
import type { Actions, CounterAction, ListAction } from './request.js';

export interface SkippedAction {
  readonly type: 'Counter' | 'List';
  readonly key: string;
  readonly cause: string;
}

export interface ActionResult extends Pick<GameServer, 'counters' | 'lists'> {
  readonly effects: Effects;
  readonly skipped: readonly SkippedAction[];
}

const clip = (count: bigint, capacity: bigint): bigint => (count < 0n ? 0n : count > capacity ? capacity : count);

function applyToCounter(counter: Counter, action: CounterAction) {
  const capacity = action.capacity ?? counter.capacity;
  const start = action.capacity === undefined ? counter.count : clip(counter.count, capacity);
  const count = action.change === undefined ? start : clip(start + action.change, capacity);
  return { counter: { count, capacity }, change: count - start };
}

function applyToList(list: List, action: ListAction, newCapacity: number | undefined) {
  const capacity = newCapacity ?? list.capacity;
  const start = newCapacity === undefined ? list.values : list.values.slice(0, capacity);
  const filled = action.add.length > 0 ? [...new Set([...start, ...action.add])].slice(0, capacity) : start;
  const doomed = new Set(action.remove);
  return {
    list: { capacity, values: filled.filter((value) => !doomed.has(value)) },
    added: filled.slice(start.length).filter((value) => !doomed.has(value)),
    removed: start.filter((value) => doomed.has(value)),
  };
}

export function applyActions(server: GameServer, actions: Actions): ActionResult {
  const counters = new Map<string, Counter>();
  const lists = new Map<string, List>();
  const effects = { counts: [] as [string, bigint][], lists: [] as [string, string[], string[]][] };
  const skipped: SkippedAction[] = [];

  for (const [key, action] of actions.counters) {
    if (action.capacity === undefined && action.change === undefined) continue;
    const counter = server.counters.get(key);
    if (!counter) {
      skipped.push({ type: 'Counter', key, cause: 'the server has no such counter' });
      continue;
    }
    const result = applyToCounter(counter, action);
    counters.set(key, result.counter);
    if (result.change !== 0n) effects.counts.push([key, result.change]);
  }

  for (const [key, action] of actions.lists) {
    if (action.capacity === undefined && action.add.length + action.remove.length === 0) continue;
    const list = server.lists.get(key);
    if (!list) {
      skipped.push({ type: 'List', key, cause: 'the server has no such list' });
      continue;
    }
    const tooLarge = action.capacity !== undefined && action.capacity > MAX_LIST_CAPACITY;
    if (tooLarge) skipped.push({ type: 'List', key, cause: `a capacity cannot exceed ${MAX_LIST_CAPACITY}` });
    const result = applyToList(
      list,
      action,
      tooLarge || action.capacity === undefined ? undefined : Number(action.capacity),
    );
    lists.set(key, result.list);
    if (result.added.length + result.removed.length > 0) effects.lists.push([key, result.added, result.removed]);
  }

  return { counters: merged(server.counters, counters), lists: merged(server.lists, lists), effects, skipped };
}

/** The counters after these changes, as far as they fit. */
export function moveCounters(server: GameServer, changes: Effects['counts']): GameServer['counters'] {
  const counters = new Map(changes.map(([key, change]) => [key, { capacity: undefined, change }]));
  return applyActions(server, { counters, lists: NOTHING }).counters;
}

export const reversed = (counts: Effects['counts']): Effects['counts'] => counts.map(([key, change]) => [key, -change]);

/** The lists with `effects` undone as far as they still fit. Only values that pass `mayReverse` are touched. */
export function reverseLists(
  server: GameServer,
  effects: Effects,
  mayReverse: (list: string, value: string) => boolean,
): GameServer['lists'] {
  const lists = new Map<string, List>();
  for (const [key, added, removed] of effects.lists) {
    const list = server.lists.get(key);
    if (!list) continue;
    const doomed = new Set(added.filter((value) => mayReverse(key, value)));
    const kept = list.values.filter((value) => !doomed.has(value));
    const restored = new Set([...kept, ...removed.filter((value) => mayReverse(key, value))]);
    lists.set(key, { capacity: list.capacity, values: [...restored].slice(0, Math.max(list.capacity, kept.length)) });
  }
  return merged(server.lists, lists);
}
