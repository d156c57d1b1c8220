import type { GameServer } from '../../model/game-server.js';
import type { Selector } from '../../model/request.js';

/** A label's or a list's key, and the values of which a match must have one. */
type Anchor = readonly [facet: string, values: readonly string[]];

/** Every selector has this anchor, and every server meets it. */
const ANY = '';
const labelFacet = (key: string) => `label ${key}`;
const listFacet = (key: string) => `list ${key}`;

function anchorsOf({ labels, lists }: Selector): Anchor[] {
  return [
    ...labels.flatMap(({ key, operator, values }): Anchor[] =>
      operator === 'In' ? [[labelFacet(key), [...values]]] : [],
    ),
    ...[...lists].flatMap(([key, { contains }]): Anchor[] =>
      contains === undefined ? [] : [[listFacet(key), [contains]]],
    ),
  ];
}

/** Postings the other way round: from a server to the few selectors that it might match. */
export class SelectorIndex<T> {
  private readonly facets = new Map<string, Map<string, Set<T>>>();
  private readonly anchors = new Map<T, Anchor>();

  get size(): number {
    return this.anchors.size;
  }

  /** Files the item under its least shared term, such as a party's id rather than the fleet's name. */
  add(item: T, selector: Selector): void {
    const crowd = ([facet, values]: Anchor) =>
      values.reduce((sum, value) => sum + 1 + (this.facets.get(facet)?.get(value)?.size ?? 0), 0);
    const [first = [ANY, [ANY]], ...others] = anchorsOf(selector);
    const anchor = others.reduce((best, each) => (crowd(each) < crowd(best) ? each : best), first);
    const [facet, values] = anchor;
    const table = this.facets.get(facet) ?? new Map<string, Set<T>>();
    for (const value of values) table.set(value, (table.get(value) ?? new Set<T>()).add(item));
    this.facets.set(facet, table);
    this.anchors.set(item, anchor);
  }

  delete(item: T): void {
    const [facet = ANY, values = []] = this.anchors.get(item) ?? [];
    const table = this.facets.get(facet);
    for (const value of values) {
      const items = table?.get(value);
      if (items?.delete(item) && items.size === 0) table?.delete(value);
    }
    if (table?.size === 0) this.facets.delete(facet);
    this.anchors.delete(item);
  }

  /** Includes every item whose selector the server matches. */
  *candidatesFor({ labels, lists }: GameServer): Iterable<T> {
    yield* this.facets.get(ANY)?.get(ANY) ?? [];
    for (const [key, value] of labels) yield* this.facets.get(labelFacet(key))?.get(value) ?? [];
    for (const [key, { values }] of lists) {
      const table = this.facets.get(listFacet(key));
      if (table) for (const value of values) yield* table.get(value) ?? [];
    }
  }
}
