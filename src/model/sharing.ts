import { roomInCounter, roomInList, type GameServer } from './game-server.js';
import { matchesSelector } from './matching.js';
import type { AllocationRequest } from './request.js';

/** How many more calls like this one a Ready server would take, once it is Allocated. */
export function roomForOthers(server: GameServer, { selectors, actions }: AllocationRequest): number {
  const joining = selectors.filter(({ state }) => state === 'Allocated');
  if (!joining.some((selector) => matchesSelector({ ...server, state: 'Allocated' }, selector))) return 0;
  let calls = Infinity;
  for (const [key, counter] of server.counters) {
    const change = actions.counters.get(key)?.change ?? 0n;
    if (change > 0n) calls = Math.min(calls, Number(roomInCounter(counter) / change));
  }
  for (const [key, list] of server.lists) {
    const added = actions.lists.get(key)?.add.length ?? 0;
    if (added > 0) calls = Math.min(calls, Number(roomInList(list)) / added);
  }
  return calls - 1;
}
