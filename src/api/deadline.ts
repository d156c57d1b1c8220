import { invalid, quote } from '../protocol/errors.js';
import type { Exchange } from '../net/transport/exchange.js';

const DEFAULT_TIMEOUT_MS = 30_000;
const LONGEST_TIMEOUT_MS = 24 * 3_600_000;
const UNIT_MS: Record<string, number> = { H: 3_600_000, M: 60_000, S: 1000, m: 1, u: 1e-3, n: 1e-6 };

/** From grpc-timeout, which REST callers may send too. NaN if that is malformed. */
export function allowedMs(headers: Exchange['headers']): number {
  const header = headers['grpc-timeout']?.toString();
  if (header === undefined) return DEFAULT_TIMEOUT_MS;
  const [, amount, unit = ''] = /^(\d{1,9})([HMSmun])$/.exec(header) ?? [];
  return Math.min(Number(amount) * (UNIT_MS[unit] ?? NaN), LONGEST_TIMEOUT_MS);
}

export function deadlineOf({ headers, receivedAt }: Pick<Exchange, 'headers' | 'receivedAt'>): number {
  const ms = allowedMs(headers);
  if (Number.isNaN(ms))
    throw invalid('grpc-timeout', `must be such as 5S or 500m, not ${quote(String(headers['grpc-timeout']))}`);
  return receivedAt + ms;
}
