import { MATCH_RULES, OPTION_RULES, type OptionKind } from './call-options.js';
import { invalid } from './errors.js';

const TYPES: Record<OptionKind, string> = {
  key: 'string',
  duration: 'number',
  boolean: 'boolean',
  selector: 'string',
  moment: 'string',
};

export const COMMON_TYPES = { timeoutMs: 'number', signal: 'object', traceparent: 'string' };

const typesOf = (rules: typeof OPTION_RULES) => ({
  ...COMMON_TYPES,
  ...Object.fromEntries(rules.map(([name, { kind }]) => [name, TYPES[kind]])),
});
export const MATCH_TYPES = typesOf(MATCH_RULES);
export const ALLOCATE_TYPES = typesOf(OPTION_RULES);

/** For callers without types: a misspelt idempotencyKey would make their retries unsafe without a sign. */
export function checkOptions(options: object, types: Record<string, string>): void {
  for (const [name, value] of Object.entries(options)) {
    const type = Object.hasOwn(types, name) ? types[name] : undefined;
    if (!type) throw invalid(name, `is no option; the options are ${Object.keys(types).join(', ')}`);
    if (value !== undefined && typeof value !== type) throw invalid(name, `must be of type ${type}`);
  }
}
