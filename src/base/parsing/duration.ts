const UNIT_MS = new Map([
  ['ns', 1e-6],
  ['us', 1e-3],
  ['µs', 1e-3],
  ['μs', 1e-3],
  ['ms', 1],
  ['s', 1000],
  ['m', 60_000],
  ['h', 3_600_000],
]);

/** Node runs a longer timer at once. */
export const MAX_TIMER_MS = 2 ** 31 - 1;

export const DURATION_HINT = 'a duration such as 200ms, 5s or 1m30s';

/** Milliseconds from a Go-style duration. Undefined if it is malformed, negative or too long for a timer. */
export function parseDuration(text: string): number | undefined {
  const unsigned = text.replace(/^\+/, '');
  if (unsigned === '0') return 0;
  const part = /(\d+(?:\.\d*)?|\.\d+)([a-zµμ]+)/y;
  let total = 0;
  do {
    const [, amount, unit = ''] = part.exec(unsigned) ?? [];
    const scale = UNIT_MS.get(unit);
    if (scale === undefined) return undefined;
    total += Number(amount) * scale;
  } while (part.lastIndex < unsigned.length);
  return total <= MAX_TIMER_MS ? total : undefined;
}
