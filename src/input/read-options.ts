import { closest } from 'fastest-levenshtein';
import { invalid, quote } from '../protocol/errors.js';
import { parseBoolean } from '../base/parsing/boolean.js';
import { DURATION_HINT, parseDuration } from '../base/parsing/duration.js';
import { detailBytesAtMost, MAX_DETAIL_BYTES } from '../ledger/pending.js';
import type { Actions, CallOptions, OptionValues } from '../model/request.js';
import {
  CALL_OPTIONS,
  checkPlacing,
  FORWARDED_FOR_HEADER,
  isClusterName,
  LOCAL_HEADER,
  OPTION_RULES,
  type OptionKind,
} from '../protocol/call-options.js';
import { parsePing, parsePings } from '../protocol/pings.js';
import { parseLabelSelector } from './label-selector.js';
import { checkTermCount } from './limits.js';

export type Headers = Readonly<Record<string, string | string[] | undefined>>;

const MAX_KEY_LENGTH = 256;
const MAX_CLUSTERS = 100;
const CONFIRM_WITHIN_MS = { min: 1000, max: 3_600_000 };
const TRACEPARENT = /^[\da-f]{2}-[\da-f]{32}-[\da-f]{16}-[\da-f]{2}/;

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
  count: (text, header) => (/^\d{1,6}$/.test(text) ? Number(text) : refuse(header, 'a whole number', text)),
  pings: parsePings,
  ping: (text, header) => parsePing(text.trim()) ?? refuse(header, 'a number of milliseconds', text),
  moment: (text, header) => (text === 'confirmed' ? text : refuse(header, 'confirmed', text)),
  names(text, header) {
    const names = [...new Set(text.split(',').map((name) => name.trim()))];
    if (names.length > MAX_CLUSTERS) throw invalid(header, `must name ${MAX_CLUSTERS} clusters at most`);
    return names.every(isClusterName) ? names : refuse(header, 'cluster names with commas between them', text);
  },
  selector(text, header) {
    const terms = parseLabelSelector(text, header);
    checkTermCount(header, terms.length);
    return terms.length > 0 ? terms : undefined;
  },
};

const HEADERS = [...OPTION_RULES.map(([, { header }]) => header), LOCAL_HEADER, FORWARDED_FOR_HEADER];
const KEY_HEADER = CALL_OPTIONS.idempotencyKey.header;
const LONGEST_NAME_COMPARED = 64;

/** A misspelt option would be ignored, and the call would silently have no key, or its grant never lapse. */
export function checkHeaderNames(headers: Headers): void {
  for (const name in headers) {
    const isMisspelt = /^usher[-_]/.test(name)
      ? !HEADERS.includes(name)
      : /^idempotency[_.]?key$/.test(name) && headers[KEY_HEADER] === undefined;
    if (!isMisspelt) continue;
    const nearest = closest(name.slice(0, LONGEST_NAME_COMPARED).replaceAll('_', '-'), HEADERS);
    throw invalid('headers', `unknown header ${quote(name)}; the nearest known one is ${nearest}`);
  }
}

/** Reads a call's options from its gRPC metadata or HTTP headers. */
export function readOptions(headers: Headers): CallOptions {
  checkHeaderNames(headers);
  const options: Record<string, unknown> = {};
  for (const [name, { header, kind, scope }] of OPTION_RULES) {
    const text = headers[header]?.toString();
    if (text === undefined) continue;
    options[name] = READERS[kind](text, header);
    if (scope === 'grant' && options[name] === undefined) throw invalid(header, 'must not be empty');
  }
  checkPlacing(options, (name) => CALL_OPTIONS[name].header);
  // The retries of gRPC and of a mesh repeat every header, and mark themselves in their own ways.
  options.isRetry =
    options.isRetry === true ||
    Number(headers['grpc-previous-rpc-attempts']) > 0 ||
    Number(headers['x-envoy-attempt-count']) > 1;
  if (options.isRetry) options.isFirst = undefined;
  return options;
}

/** Refuses a confirm rule under which a grant could never be confirmed, or never lapse. */
export function checkConfirmRule(options: CallOptions, actions: Actions): void {
  const { idempotencyKey, confirmWithinMs, confirmLabels, confirmList, replyWhen } = options;
  const within = CALL_OPTIONS.confirmWithinMs.header;
  if (confirmWithinMs === undefined) {
    const [, stray] = OPTION_RULES.find(([name, { scope }]) => scope === 'grant' && options[name] !== undefined) ?? [];
    if (stray) throw invalid(stray.header, `needs ${within}`);
    return;
  }
  if (confirmWithinMs < CONFIRM_WITHIN_MS.min || confirmWithinMs > CONFIRM_WITHIN_MS.max)
    throw invalid(within, 'must be from 1s to 1h');
  if (idempotencyKey === undefined) throw invalid(within, 'needs an idempotency-key, which names the grant');
  if (confirmList !== undefined && !actions.lists.get(confirmList)?.add.length) {
    throw invalid(CALL_OPTIONS.confirmList.header, `the request adds no values to the list ${quote(confirmList)}`);
  }
  if (replyWhen && !confirmLabels)
    throw invalid(CALL_OPTIONS.replyWhen.header, `needs ${CALL_OPTIONS.confirmLabels.header}`);
  if (detailBytesAtMost(actions, options) > MAX_DETAIL_BYTES) {
    throw invalid(
      within,
      `the grant's list values and labels exceed the limit of ${MAX_DETAIL_BYTES / 1024} KiB, about 4,000 values`,
    );
  }
}

export const readIsLocal = ({ [LOCAL_HEADER]: text }: Headers): boolean =>
  text !== undefined && READERS.boolean(text.toString(), LOCAL_HEADER) === true;

/** A malformed one is ignored, as W3C Trace Context asks. */
export const readTraceparent = ({ traceparent }: Headers): string | undefined =>
  TRACEPARENT.exec(traceparent?.toString() ?? '')?.[0];
