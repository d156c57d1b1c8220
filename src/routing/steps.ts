// What routing needs to know of a call's selectors. A replica and the client must read them alike.

export interface SelectorOutline {
  readonly state: 'Ready' | 'Allocated';
  readonly labels: readonly { readonly key: string; readonly operator: string; readonly values: Iterable<string> }[];
  readonly lists: Iterable<readonly [list: string, bounds: { readonly contains: string | undefined }]>;
}

const labelsIn = ({ labels }: SelectorOutline): string[] =>
  labels.map(({ key, operator, values }) => `${key} ${operator} ${[...new Set(values)].sort().join()}`).sort();

const listValuesIn = ({ lists }: SelectorOutline): string[] =>
  [...lists].flatMap(([list, { contains }]) => (contains === undefined ? [] : `${list} ${contains}`)).sort();

/** Selectors in a row that have the same labels, and ask for no list value, are one step: any of their servers will do. */
export const stepKeyOf = (selector: SelectorOutline): string | undefined =>
  listValuesIn(selector).length > 0 ? undefined : labelsIn(selector).join('\n');

/** The step of each selector, counted from 0. */
export function stepsOf(selectors: readonly SelectorOutline[]): number[] {
  if (selectors.length === 1) return [0];
  let step = -1;
  return selectors.map(stepKeyOf).map((key, at, keys) => (key !== undefined && key === keys[at - 1] ? step : ++step));
}

/** Equal for calls that first look for the same running match, whatever the size of their parties. */
export const friendsSeedOf = (namespace: string, [first]: readonly SelectorOutline[]): string | undefined =>
  first?.state === 'Allocated' ? [namespace, ...labelsIn(first), ...listValuesIn(first)].join('\n') : undefined;
