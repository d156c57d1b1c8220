import { invalid } from '../protocol/errors.js';

// Each is far above real use. Together they bound what one call can cost.
export const MAX_REQUEST_BYTES = 1024 * 1024;
export const MAX_SELECTORS = 1000;
export const MAX_PRIORITIES = 100;
const MAX_TERMS = 1000;
const MAX_NAME_LENGTH = 253;

export function checkCount(field: string, count: number, what: string, limit: number): void {
  if (count > limit) throw invalid(field, `has ${count} ${what}; the limit is ${limit}`);
}

/** For the labels, the expressions, the counters or the lists of one selector. */
export function checkTermCount(field: string, count: number): void {
  checkCount(field, count, 'terms', MAX_TERMS);
}

/** For the name of a counter or a list. */
export function checkName(field: string, name: string): void {
  checkCount(field, name.length, 'characters in its key', MAX_NAME_LENGTH);
}
