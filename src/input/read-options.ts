import { OPTION_RULES, type OptionKind } from '#client/call-options';
import { invalid, quote } from '../allocation/errors.js';
import type { CallOptions, OptionValues } from '../allocation/request.js';
import { parseBoolean } from './boolean.js';
import { DURATION_HINT, parseDuration } from './duration.js';
import { parseLabelSelector } from './label-selector.js';
import { checkTermCount } from './limits.js';

export type Headers = Readonly<Record<string, string | string[] | undefined>>;

const MAX_KEY_LENGTH = 256;

export function readKey(key: string, field: string): string {
  if (key === '' || key.length > MAX_KEY_LENGTH) {
    throw invalid(field, `must have 1 to ${MAX_KEY_LENGTH} characters, not ${key.length}`);
  }
  return key;
}

function refuse(header: string, hint: string, text: string): never {
  throw invalid(header, `must be ${hint}, not ${quote(text)}`);
}

const READERS: { [Kind in OptionKind]: (text: string, header: string) => OptionValues[Kind] | undefined } = {
  key: readKey,
  duration: (text, header) => parseDuration(text) ?? refuse(header, DURATION_HINT, text),
  boolean: (text, header) => parseBoolean(text) ?? refuse(header, 'true or false', text),
  selector(text, header) {
    const terms = parseLabelSelector(text, header);
    checkTermCount(header, terms.length);
    return terms.length > 0 ? terms : undefined;
  },
};

/** Reads a call's options from its gRPC metadata or HTTP headers. */
export function readOptions(headers: Headers): CallOptions {
  // gRPC's own retries mark themselves in their own way.
  const options: Record<string, unknown> = { isRetry: Number(headers['grpc-previous-rpc-attempts']) > 0 };
  for (const [name, { header, kind }] of OPTION_RULES) {
    const text = headers[header]?.toString();
    if (text !== undefined) options[name] = READERS[kind](text, header);
  }
  return options;
}
