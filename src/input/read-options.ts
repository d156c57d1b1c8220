import { invalid, quote } from '../allocation/errors.js';
import type { CallOptions } from '../allocation/request.js';
import { parseBoolean } from './boolean.js';
import { DURATION_HINT, parseDuration } from './duration.js';
import { parseLabelSelector } from './label-selector.js';

export type Headers = Readonly<Record<string, string | string[] | undefined>>;

const MAX_KEY_LENGTH = 256;

export function readKey(key: string, field: string): string {
  if (key === '' || key.length > MAX_KEY_LENGTH) {
    throw invalid(field, `must have 1 to ${MAX_KEY_LENGTH} characters, not ${key.length}`);
  }
  return key;
}

/** Reads a call's options from its gRPC metadata or HTTP headers. */
export function readOptions(headers: Headers): CallOptions {
  const read = <T>(name: string, parse: (text: string, name: string) => T | undefined, hint = ''): T | undefined => {
    const text = headers[name]?.toString();
    if (text === undefined) return undefined;
    const value = parse(text, name);
    if (value === undefined) throw invalid(name, `must be ${hint}, not ${quote(text)}`);
    return value;
  };
  const nodeSelector = read('usher-node-selector', parseLabelSelector);
  return {
    idempotencyKey: read('idempotency-key', readKey),
    waitMs: read('usher-wait', parseDuration, DURATION_HINT),
    strict: read('usher-strict', parseBoolean, 'true or false'),
    nodeSelector: nodeSelector?.length ? nodeSelector : undefined,
    isRetry: read('usher-retry', parseBoolean, 'true or false') ?? Number(headers['grpc-previous-rpc-attempts']) > 0,
    callId: read('usher-call-id', readKey),
  };
}
