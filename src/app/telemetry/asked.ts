// What a call asked for, as its log line says it.
import { formatRequirements } from '../../model/labels.js';
import type { AllocationRequest, Range, Selector } from '../../model/request.js';

const MOST_SELECTORS = 8;
const MOST_CHARACTERS = 400;
const MOST_VALUES = 100;
const MOST_VALUE_CHARACTERS = 64;

const bounds = (what: string, { min, max }: Range) => [
  ...(min > 0n ? [`${what}>=${min}`] : []),
  ...(max === undefined ? [] : [`${what}<=${max}`]),
];

function describe({ state, labels, counters, lists }: Selector): string {
  const terms: string[] = labels.length > 0 ? [state, formatRequirements(labels)] : [state];
  for (const [name, { count, available }] of counters)
    terms.push(...bounds(`${name}.count`, count), ...bounds(`${name}.available`, available));
  for (const [name, { contains, available }] of lists)
    terms.push(...(contains === undefined ? [] : [`${name}.contains`]), ...bounds(`${name}.available`, available));
  return terms.join(' ');
}

/** The selectors, without any list value. */
export function askedIn({ selectors }: AllocationRequest): string {
  const text = selectors.slice(0, MOST_SELECTORS).map(describe).join('; ');
  const isWhole = selectors.length <= MOST_SELECTORS && text.length <= MOST_CHARACTERS;
  return isWhole ? text : `${text.slice(0, MOST_CHARACTERS)}...`;
}

/** Those that it adds or looks for, which are often players' ids. Undefined if there are none. */
export function listValuesIn({ selectors, actions }: AllocationRequest): string[] | undefined {
  const sought = selectors.flatMap(({ lists }) => [...lists.values()].flatMap(({ contains }) => contains ?? []));
  const added = [...actions.lists.values()].flatMap(({ add }) => add.slice(0, MOST_VALUES));
  const values = [...new Set([...added, ...sought])].slice(0, MOST_VALUES);
  return values.length > 0 ? values.map((value) => value.slice(0, MOST_VALUE_CHARACTERS)) : undefined;
}
