// The failover rule, as scripts of what each cluster says. The simulation has the races.
import { describe, expect, it } from 'vitest';
import { pageOver, readBookmark } from '../../dist/routing/cluster-pages.js';
import { Route } from '../../dist/routing/route.js';

const SOLD_OUT = { code: 'NO_CAPACITY' };
const DOWN = { code: 'UNAVAILABLE' };
const BLIP = { code: 'UNAVAILABLE' };
const HOLDS = { holdsKey: true };
const matches = (firstMatch) => ({ holdsKey: false, firstMatch });

/** Each cluster has its answers in order. Prints the steps, up to the attempt that a cluster has no refusal for. */
function steps({ selectors = 1, isPool = true, rank = [0, 0, 0], ...plan }, answers) {
  const order = ['a', 'b', 'c'];
  const ranks = isPool ? new Map(order.map((cluster, at) => [cluster, rank[at]])) : undefined;
  const route = new Route({ order, others: [], key: 'unmarked', steps: Array(selectors).fill(0), ranks, ...plan });
  const lines = [];
  for (let step; lines.length < 20;) {
    step = route.next();
    if (step.type === 'giveUp')
      return [...lines, `${step.isHeld ? 'held in' : 'failed in'} ${[...step.failures.keys()]}`];
    if (step.type === 'survey') {
      lines.push(`${step.waits ? 'await' : 'survey'} ${step.clusters}`);
      for (const cluster of step.clusters) {
        const answer = answers[cluster].shift();
        route.surveyed(cluster, answer, answer === BLIP);
      }
      continue;
    }
    const { cluster, terms } = step;
    lines.push(
      [cluster, terms.maxSelectors, terms.isFirst ? 'first' : undefined].filter((part) => part !== undefined).join(' '),
    );
    const refusal = answers[cluster]?.shift();
    if (!refusal) break;
    route.refused(cluster, terms, refusal, refusal === BLIP);
    if (step.surveysToo) lines.push(`and surveyed ${step.rest}`);
    for (const other of step.surveysToo ? step.rest : []) route.surveyed(other, answers[other].shift());
  }
  return lines;
}

describe("a call's route", () => {
  it.each([
    ['goes straight to the first cluster with a new key', { key: 'first' }, {}, ['a first']],
    [
      'asks the rest side by side once that is sold out',
      { key: 'first' },
      { a: [SOLD_OUT], b: [SOLD_OUT], c: [matches(0)] },
      ['a first', 'survey b,c', 'c first'],
    ],
    [
      'drops the mark once an attempt may have been granted',
      { key: 'first' },
      { a: [DOWN], b: [matches(0)], c: [SOLD_OUT] },
      ['a first', 'survey b,c', 'b'],
    ],
    ['only fetches a grant that exists', {}, { a: [matches(0)], b: [SOLD_OUT], c: [HOLDS] }, ['survey a,b,c', 'c 0']],
    [
      'takes no second server if that grant cannot be fetched',
      {},
      { a: [matches(0)], b: [SOLD_OUT], c: [HOLDS, DOWN] },
      ['survey a,b,c', 'c 0', 'held in c'],
    ],
    [
      'goes on if that grant has ended, though the cluster still reports it',
      { selectors: 2 },
      { a: [matches(1)], b: [SOLD_OUT], c: [HOLDS, SOLD_OUT, HOLDS] },
      ['survey a,b,c', 'c 0', 'survey c', 'a'],
    ],
    [
      'fetches a grant from a cluster that the call may not open one in',
      { order: ['a'], others: ['b'], isPool: false },
      { a: [matches(0)], b: [HOLDS] },
      ['survey a,b', 'b 0'],
    ],
    [
      'waits for the watches once on a retry, in every cluster that answers',
      { key: 'retry' },
      { a: [SOLD_OUT, SOLD_OUT], b: [DOWN], c: [SOLD_OUT, SOLD_OUT] },
      ['survey a,b,c', 'await a,c', 'failed in a,b,c'],
    ],
    [
      'takes a seat anywhere before it opens a server, and opens one in order if the seat is gone',
      { selectors: 2 },
      { a: [matches(1)], b: [matches(1)], c: [matches(0), SOLD_OUT] },
      ['survey a,b,c', 'c 1', 'a'],
    ],
    [
      'tries its own cluster for the first selector alone, without a key',
      { key: 'none', selectors: 2 },
      { a: [SOLD_OUT], b: [matches(1)], c: [matches(1)] },
      ['a 1 first', 'survey b,c', 'a first'],
    ],
    [
      'surveys beside its first attempt, with a new key and several selectors',
      { key: 'first', selectors: 2 },
      { a: [SOLD_OUT], b: [matches(1)], c: [matches(0)] },
      ['a 1 first', 'and surveyed b,c', 'c 1 first'],
    ],
    [
      'gives each named cluster all the selectors',
      { selectors: 2, isPool: false },
      { a: [matches(1)], b: [matches(0)], c: [SOLD_OUT] },
      ['survey a,b,c', 'a'],
    ],
    [
      'leaves a cluster whose writes hang until last',
      {},
      { a: [matches(0), { ...DOWN, reason: 'WRITES_HANG' }], b: [matches(0), SOLD_OUT], c: [SOLD_OUT] },
      ['survey a,b,c', 'a', 'b', 'a'],
    ],
    [
      'has one cluster refuse it, so that it is counted',
      { needsRefusal: true },
      { a: [SOLD_OUT, SOLD_OUT], b: [SOLD_OUT], c: [SOLD_OUT] },
      ['survey a,b,c', 'a', 'failed in a,b,c'],
    ],
    [
      'asks a silent cluster again before it gives a key a server',
      {},
      { a: [matches(0)], b: [BLIP, BLIP, HOLDS], c: [SOLD_OUT] },
      ['survey a,b,c', 'survey b', 'survey b', 'b 0'],
    ],
    [
      'passes a silent cluster for an equal one, without a key',
      { key: 'none' },
      { a: [SOLD_OUT], b: [BLIP], c: [matches(0)] },
      ['a first', 'survey b,c', 'c first'],
    ],
    [
      'opens no server while a silent equal may have a seat',
      { key: 'none', selectors: 2 },
      { a: [SOLD_OUT], b: [BLIP, matches(0)], c: [SOLD_OUT] },
      ['a 1 first', 'survey b,c', 'survey b', 'b 1 first'],
    ],
    [
      'makes two attempts in a better cluster that loses them, and no third',
      { key: 'none', rank: [0, 1, 1] },
      { a: [BLIP, matches(0), BLIP], b: [matches(0)], c: [SOLD_OUT] },
      ['a first', 'survey b,c', 'survey a', 'a', 'b'],
    ],
    [
      'takes a seat nearby, but opens a server where its friends would',
      { key: 'none', selectors: 2, near: 'c' },
      { a: [matches(1)], b: [matches(1)], c: [SOLD_OUT] },
      ['c 1 first', 'survey a,b', 'a first'],
    ],
    [
      'asks no worse cluster before it opens that server nearby',
      { key: 'none', selectors: 2, near: 'a', rank: [0, 1, 1] },
      { a: [SOLD_OUT] },
      ['a 1 first', 'a first'],
    ],
    [
      'gives the best rank a whole step, and no later one',
      { key: 'none', rank: [0, 1, 1], steps: [0, 0, 1] },
      { a: [SOLD_OUT], b: [matches(1)], c: [matches(2)] },
      ['a 2 first', 'survey b,c', 'b 2 first'],
    ],
  ])('%s', (_name, plan, answers, expected) => {
    expect(steps(plan, answers)).toEqual(expected);
  });
});

describe('pages over several clusters', () => {
  const sizes = { ap: 3, eu: 0, 'us west': 4 };
  const list = {
    clusters: ['us west', 'eu', 'ap'].map((name) => ({ name, id: '1' })),
    bytesOf: () => 1,
    async fetch({ name }, token, size) {
      const rest = Array.from({ length: sizes[name] }, (_item, index) => `${name}${index}`).slice(Number(token));
      return { items: rest.slice(0, size), nextPageToken: rest.length > size ? String(Number(token) + size) : '' };
    },
  };

  it.each([1, 2, 3, 7, 100])('have every item once, at a size of %i', async (size) => {
    const pages = [await pageOver(list, readBookmark(''), size)];
    while (pages.at(-1).nextPageToken) pages.push(await pageOver(list, readBookmark(pages.at(-1).nextPageToken), size));
    expect(pages.flatMap(({ items }) => items).join()).toBe('ap0,ap1,ap2,us west0,us west1,us west2,us west3');
    expect(pages.length).toBe(Math.ceil(7 / size));
  });
});
