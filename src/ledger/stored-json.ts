// Readers for Usher's own annotations. Each throws on anything else than it expects.

export function malformed(): never {
  throw new Error('malformed annotation');
}
export const text = (value: unknown): string => (typeof value === 'string' ? value : malformed());
export const whole = (value: unknown): number =>
  typeof value === 'number' && Number.isSafeInteger(value) && value >= 0 ? value : malformed();
export const array = (value: unknown): unknown[] => (Array.isArray(value) ? value : malformed());
export const rows = (value: unknown): unknown[][] => array(value).map(array);
export const texts = (value: unknown): string[] => array(value).map(text);
