// Readers for Usher's own annotations. Each throws on anything else than it expects.
import { isInteger, OPERATORS, requirement, type Requirement } from '../model/labels.js';

export function malformed(): never {
  throw new Error('malformed annotation');
}
export const text = (value: unknown): string => (typeof value === 'string' ? value : malformed());
export const whole = (value: unknown): number =>
  typeof value === 'number' && Number.isSafeInteger(value) && value >= 0 ? value : malformed();
export const array = (value: unknown): unknown[] => (Array.isArray(value) ? value : malformed());
export const rows = (value: unknown): unknown[][] => array(value).map(array);
export const texts = (value: unknown): string[] => array(value).map(text);

/** Undefined if there are none, which is usual. */
export const unlessEmpty = (fields: object): object | undefined =>
  Object.keys(fields).length > 0 ? fields : undefined;

export const encodeRequirements = (all: readonly Requirement[]): unknown[] =>
  all.map(({ key, operator, values }) => [key, operator, [...values]]);

export const requirements = (value: unknown): Requirement[] =>
  rows(value).map(([key, name, values]) => {
    const operator = OPERATORS.find((each) => each === name) ?? malformed();
    if ((operator === 'Gt' || operator === 'Lt') && !texts(values).every(isInteger)) malformed();
    return requirement(text(key), operator, texts(values));
  });
