import { compareText } from '../base/collections.js';
import { roomInCounter, roomInList, type GameServer } from './game-server.js';
import type { Priority } from './request.js';

function available(server: GameServer, { type, key }: Priority): bigint | undefined {
  if (type === 'Counter') {
    const counter = server.counters.get(key);
    return counter && roomInCounter(counter);
  }
  const list = server.lists.get(key);
  return list && roomInList(list);
}

/** By priorities, then by name. A server without a priority's key comes last in either direction. */
export function compareServers(priorities: readonly Priority[], a: GameServer, b: GameServer): number {
  for (const priority of priorities) {
    const left = available(a, priority);
    const right = available(b, priority);
    if (left === right) continue;
    if (left === undefined) return 1;
    if (right === undefined) return -1;
    return left < right === (priority.order === 'Ascending') ? -1 : 1;
  }
  return compareText(a.name, b.name);
}
