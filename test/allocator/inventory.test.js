import assert from 'node:assert/strict';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { Inventory } from '../../dist/allocator/inventory/inventory.js';
import { Query } from '../../dist/allocator/inventory/query.js';
import { parseLabelSelector } from '../../dist/input/label-selector.js';
import { applyActions } from '../../dist/model/actions.js';
import { SET_LABEL } from '../../dist/model/fleet.js';
import { idOf } from '../../dist/model/game-server.js';
import { matchesLabels } from '../../dist/model/labels.js';
import { matchesSelector } from '../../dist/model/matching.js';
import { compareServers } from '../../dist/model/ordering.js';
import { request, seats, seeded, server } from '../support/fleet.js';
import { countBy, times } from '../support/processes.js';
import { anyRequest, anyServer, holds } from '../support/properties.js';

/** Whether the actions do the same as they would with no capacity in the way, and skip nothing. */
function appliesInFull(each, actions) {
  const { counters, lists, skipped } = applyActions(each, actions);
  const counted = [...actions.counters].every(
    ([key, { change = 0n }]) => !counters.has(key) || counters.get(key).count === each.counters.get(key).count + change,
  );
  const listed = [...actions.lists].every(([key, { add }]) => {
    const wanted = new Set([...(each.lists.get(key)?.values ?? []), ...add]);
    const isCut = wanted.size > lists.get(key)?.capacity;
    return !isCut;
  });
  return skipped.length === 0 && counted && listed;
}

/** The obvious way: filter everything, then sort. Returns every acceptable answer. */
function plainly(servers, nodes, oldBuilds, { selector, criteria, newest }, strictActions) {
  const query = { selector, ...criteria, ...criteria.filters, strictActions };
  const mostAreDown = [...nodes.values()].filter(({ ready }) => !ready).length * 2 > nodes.size;
  const tier = ({ nodeName }) =>
    nodes.get(nodeName)?.ready === false ? 2 : Number(nodes.get(nodeName)?.cordoned ?? 0);
  const onNode = ({ nodeName }, state) =>
    servers.filter((each) => each.nodeName === nodeName && each.state === state).length;
  const matches = servers.filter(
    (each) =>
      each.namespace === 'default' &&
      each.address &&
      matchesSelector(each, query.selector) &&
      (tier(each) < 2 || mostAreDown) &&
      (!query.nodeSelector ||
        (nodes.has(each.nodeName) && matchesLabels(query.nodeSelector, nodes.get(each.nodeName).labels))) &&
      (!query.strictActions || appliesInFull(each, query.strictActions)),
  );
  const byLoad = (a, b) => onNode(b, 'Allocated') - onNode(a, 'Allocated') || onNode(b, 'Ready') - onNode(a, 'Ready');
  const isPacked = query.scheduling === 'Packed';
  const rank = (each) => 2 * tier(each) + Number(Boolean(newest) && oldBuilds.has(each.labels.get(SET_LABEL)));
  matches.sort((a, b) => rank(a) - rank(b) || (isPacked && byLoad(a, b)) || compareServers(query.priorities, a, b));
  const isRandom = !isPacked && query.priorities.length === 0;
  return matches
    .filter((each, index) => (isRandom ? rank(each) === rank(matches[0]) : index === 0))
    .map(({ name }) => name);
}

const anyNode = fc.record({
  name: fc.constantFrom('n0', 'n1', 'n2'),
  ready: fc.constantFrom(true, true, false),
  cordoned: fc.constantFrom(false, false, true),
  labels: fc.constantFrom('linux', 'windows').map((os) => new Map([['os', os]])),
});
const anyOptions = fc.record({
  strict: fc.constantFrom(false, false, true),
  prefersNewest: fc.boolean(),
  nodeSelector: fc.constantFrom(undefined, undefined, parseLabelSelector('os=linux', '')),
});
const anyBuild = fc.constantFrom('v1', 'v2');
const anyStep = fc.oneof(
  { weight: 6, arbitrary: fc.record({ put: anyServer, build: anyBuild }) },
  fc.record({ build: anyBuild, isOld: fc.constantFrom(true, true, false) }),
  fc.record({ drop: anyServer }),
  fc.record({ node: anyNode, isGone: fc.constantFrom(false, false, true) }),
);

describe('the inventory', () => {
  // The limits decide which of its paths a search takes.
  it.each([
    { smallPool: 16, patience: 128, directChecks: 100_000 },
    { smallPool: 0, patience: 0, directChecks: 100_000 },
    { smallPool: 0, patience: 2, directChecks: 0 },
    { smallPool: 1000, patience: 0, directChecks: 0 },
  ])('agrees with filter-then-sort through any changes, with limits %j', (limits) => {
    let found = 0;
    const calls = fc.array(fc.tuple(anyRequest, anyOptions), { minLength: 2, maxLength: 3 });
    holds(fc.array(anyStep, { minLength: 20, maxLength: 60 }), calls, (steps, asked) => {
      const inventory = new Inventory(undefined, limits);
      const [servers, nodes, oldBuilds] = [new Map(), new Map(), new Set()];
      // Only a call's first selectors get views, so each is also asked as a late one.
      const queries = asked.flatMap(([json, options]) => {
        const read = request(json);
        const early = Query.allOf(read, options);
        const late = early.map(
          ({ selector, criteria, newest }) =>
            new Query(selector, criteria, 999, newest && new Query(selector, newest.criteria, 999)),
        );
        return [...early, ...late].map((query) => [query, options.strict && read.actions]);
      });
      for (const [index, { put, drop, node, isGone, build, isOld }] of steps.entries()) {
        const next = drop ? server(drop) : put && server({ ...put, labels: { ...put.labels, [SET_LABEL]: build } });
        const entry = next && inventory.get(idOf(next));
        if (node)
          (inventory.setNode(node.name, isGone ? undefined : node),
            isGone ? nodes.delete(node.name) : nodes.set(node.name, node));
        else if (!next)
          (inventory.setBuild({ namespace: 'default', name: build }, isOld),
            oldBuilds[isOld ? 'add' : 'delete'](build));
        else if (put) (entry ? inventory.project(entry, next) : inventory.add(next), servers.set(idOf(next), next));
        else if (entry) (inventory.remove(entry), servers.delete(idOf(next)));

        for (const [query, strictActions] of index % 3 === 0 ? queries : []) {
          const acceptable = plainly([...servers.values()], nodes, oldBuilds, query, strictActions);
          const chosen = inventory.find('default', query, { random: seeded(index) })?.best.server.name;
          if (!(acceptable.length > 0 ? acceptable.includes(chosen) : chosen === undefined))
            expect(acceptable).toEqual([chosen]);
          if (chosen) found++;
          else {
            const [{ matchedLabels, ruledOut }] = inventory.explain('default', [query]);
            const labelled = [...servers.values()].filter(
              (each) => each.namespace === 'default' && matchesLabels(query.selector.labels, each.labels),
            );
            const counts = [matchedLabels, Object.values(ruledOut).reduce((a, b) => a + b, 0)];
            assert.deepEqual(counts, [labelled.length, labelled.length]);
          }
        }
      }
    });
    expect(found).toBeGreaterThan(1000);
  });

  it('finds each list value through changes, in long lists and short ones', () => {
    const inventory = new Inventory();
    const holding = (name, from, to) =>
      server({ name, lists: { l: { capacity: 1000, values: times(to - from, (index) => `player-${from + index}`) } } });
    const finderOf = (value) => {
      const [query] = Query.allOf(request({ gameServerSelectors: [{ lists: { l: { containsValue: value } } }] }), {});
      return inventory.find('default', query, { random: seeded(1) })?.best.server.name ?? 'none';
    };
    const holders = () => countBy(times(2500, (index) => finderOf(`player-${index}`)));
    const [a, b] = [holding('a', 0, 1000), holding('b', 1000, 2000)].map((each) => inventory.add(each));
    expect(holders()).toEqual({ a: 1000, b: 1000, none: 500 });
    inventory.project(b, holding('b', 1500, 2400));
    inventory.remove(a);
    expect(holders()).toEqual({ b: 900, none: 1600 });
    inventory.project(b, holding('b', 2390, 2405));
    inventory.add(holding('c', 0, 100));
    expect(holders()).toEqual({ b: 15, c: 100, none: 2385 });
  });

  it('draws uniformly under Distributed, whatever the nodes hold', () => {
    const inventory = new Inventory();
    for (const index of times(40, Number))
      inventory.add(server({ name: `gs-${index}`, node: index < 30 ? 'big' : 'small', ...seats(index % 2) }));
    const [query] = Query.allOf(
      request({ scheduling: 'Distributed', gameServerSelectors: [{ counters: { players: { minAvailable: 1 } } }] }),
      {},
    );
    const random = seeded(1);
    const draws = Object.values(
      countBy(times(20_000, () => inventory.find('default', query, { random }).best.server.name)),
    );
    expect(draws).toHaveLength(20);
    for (const count of draws) expect(Math.abs(count - 1000)).toBeLessThan(120);
  });

  it.each([
    ['a rare label', { gameServerSelectors: [{ matchLabels: { rare: 'yes' } }] }],
    ['a label that matches nothing', { gameServerSelectors: [{ matchLabels: { rare: 'no' } }] }],
    ['two common labels that never meet', { gameServerSelectors: [{ matchLabels: { even: 'true', odd: 'true' } }] }],
    ['counter bounds', { gameServerSelectors: [{ counters: { players: { minAvailable: 99 } } }] }],
    ['priorities', { scheduling: 'Distributed', priorities: [{ key: 'players' }] }],
    ['Distributed', { scheduling: 'Distributed' }],
    ['the newest build', {}, { prefersNewest: true }],
    ['the newest build, with Distributed', { scheduling: 'Distributed' }, { prefersNewest: true }],
    [
      'the newest build, if it has no match',
      { gameServerSelectors: [{ matchLabels: { odd: 'true' } }] },
      { prefersNewest: true },
    ],
  ])('looks at only a few of 5,000 servers for %s', (_name, json, options = {}) => {
    const inventory = new Inventory();
    inventory.setBuild({ namespace: 'default', name: 'old' }, true);
    const looked = new Set();
    for (const index of times(5000, Number)) {
      const labels = {
        even: String(index % 2 === 0),
        odd: String(index % 2 === 1),
        [SET_LABEL]: index === 4998 ? 'new' : 'old',
        ...(index % 1000 === 0 && { rare: 'yes' }),
      };
      const plain = server({ name: `gs-${index}`, node: `n${index % 100}`, labels, ...seats(100, index % 100) });
      inventory.add(new Proxy(plain, { get: (target, key) => (looked.add(index), target[key]) }));
    }
    const ask = () => {
      const queries = Query.allOf(request(json), options);
      return inventory.find('default', queries[0], { random: seeded(1) }) ?? inventory.explain('default', queries);
    };
    times(2, ask);
    looked.clear();
    ask();
    expect(looked.size).toBeLessThan(150);
  });
});
