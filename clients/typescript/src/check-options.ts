import { invalid } from './errors.js';

export const CALL_OPTIONS = { timeoutMs: 'number', signal: 'object' };
export const MATCH_OPTIONS = { ...CALL_OPTIONS, strict: 'boolean', nodeSelector: 'string' };
export const ALLOCATE_OPTIONS = {
  ...MATCH_OPTIONS,
  idempotencyKey: 'string',
  waitMs: 'number',
  isRetry: 'boolean',
  callId: 'string',
};

/** For callers without types: a misspelt idempotencyKey would make their retries unsafe without a sign. */
export function checkOptions(options: object, types: Record<string, string>): void {
  for (const [name, value] of Object.entries(options)) {
    const type = Object.hasOwn(types, name) ? types[name] : undefined;
    if (!type) throw invalid(name, `is no option; the options are ${Object.keys(types).join(', ')}`);
    if (value !== undefined && typeof value !== type) throw invalid(name, `must be of type ${type}`);
  }
}
