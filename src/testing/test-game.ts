import type { LocalGame } from '../dev/games/local-game.js';
import type { GameServer } from '../model/game-server.js';
import { end, ready, setMetadata } from '../sdk/agent/lifecycle.js';
import { addListValue, removeListValue, updateCounter } from '../sdk/agent/tallies.js';
import { recordOf } from '../store/kubernetes/objects.js';
import type { ServerSnapshot, TestGame } from './types.js';

export const snapshotOf = ({ name, namespace, state, nodeName, address, ...server }: GameServer): ServerSnapshot => ({
  name,
  namespace,
  state,
  nodeName,
  address,
  ports: Object.fromEntries(server.ports.map((each) => [each.name, each.port])),
  labels: Object.fromEntries(server.labels),
  annotations: Object.fromEntries(server.annotations),
  counters: recordOf(server.counters, ({ count, capacity }) => ({ count: Number(count), capacity: Number(capacity) })),
  lists: recordOf(server.lists, ({ values, capacity }) => ({ values: [...values], capacity })),
});

export function testGame(game: LocalGame, serveSdk: TestGame['serveSdk']): TestGame {
  const count = (name: string, amount: number) =>
    void game.apply(updateCounter(name, { capacity: undefined, count: undefined, countDiff: BigInt(amount) }));
  return {
    name: game.server.name,
    get server() {
      return snapshotOf(game.server);
    },
    ready: () => void game.apply(ready(game.setting)),
    setLabel: (key, value) => void game.apply(setMetadata('labels', key, value)),
    setAnnotation: (key, value) => void game.apply(setMetadata('annotations', key, value)),
    incrementCounter: (name, amount = 1) => {
      count(name, amount);
    },
    decrementCounter: (name, amount = 1) => {
      count(name, -amount);
    },
    appendListValue: (name, value) => void game.apply(addListValue(name, value)),
    deleteListValue: (name, value) => void game.apply(removeListValue(name, value)),
    shutdown: () => void game.apply(end('Shutdown')),
    crash: () => void game.apply(end('Unhealthy')),
    untilAllocated: () =>
      new Promise((resolve, reject) => {
        const check = (server: GameServer) => {
          if (server.state !== 'Allocated' && !game.isOver) return;
          game.record.listeners.delete(check);
          if (game.isOver)
            reject(new Error(`${server.name} cannot be allocated any more: it ended as ${server.state}`));
          else resolve(snapshotOf(server));
        };
        game.record.listeners.add(check);
        check(game.server);
      }),
    serveSdk,
  };
}
