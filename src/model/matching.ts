import { roomInCounter, roomInList, type Counter, type GameServer, type List } from './game-server.js';
import { matchesLabels } from './labels.js';
import type { CounterBounds, ListBounds, Range, Selector } from './request.js';

const within = (value: bigint, { min, max }: Range): boolean => value >= min && (max === undefined || value <= max);

export const counterFits = (counter: Counter | undefined, bounds: CounterBounds): boolean =>
  counter !== undefined && within(counter.count, bounds.count) && within(roomInCounter(counter), bounds.available);

export const listFits = (list: List | undefined, bounds: ListBounds): boolean =>
  list !== undefined &&
  within(roomInList(list), bounds.available) &&
  (bounds.contains === undefined || list.values.includes(bounds.contains));

export const matchesSelector = (server: GameServer, selector: Selector): boolean =>
  server.state === selector.state && matchesLabels(selector.labels, server.labels) && matchesBounds(server, selector);

export function matchesBounds(server: GameServer, selector: Selector): boolean {
  for (const [key, bounds] of selector.counters) if (!counterFits(server.counters.get(key), bounds)) return false;
  for (const [key, bounds] of selector.lists) if (!listFits(server.lists.get(key), bounds)) return false;
  return true;
}
