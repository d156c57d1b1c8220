import { NOT_RUN_TRAILER } from '../protocol/call-options.js';
import type { UsherError } from '../protocol/errors.js';
import type { ErrorInfo } from '../protocol/generated/google/rpc/ErrorInfo.js';

/** The HTTP headers that say whether a call ran, and when to repeat it. */
export const refusalHeaders = ({ wasNotRun, retryAfterMs }: UsherError): Record<string, string> => ({
  ...(wasNotRun && { [NOT_RUN_TRAILER]: 'true' }),
  ...(retryAfterMs !== undefined && { 'retry-after': String(Math.ceil(retryAfterMs / 1000)) }),
});

export const ERROR_INFO_TYPE = 'type.googleapis.com/google.rpc.ErrorInfo';

/** One google.rpc.ErrorInfo for its reason, or for each selector that had no match. */
export function errorInfos({ reason, shortfalls }: UsherError): ErrorInfo[] {
  if (reason) return [{ reason, domain: 'usher.dev', metadata: {} }];
  return shortfalls.map(({ selector, matchedLabels, ruledOut }) => ({
    reason: matchedLabels === 0 ? 'LABELS_MATCH_NOTHING' : 'MATCHES_RULED_OUT',
    domain: 'usher.dev',
    metadata: {
      selector,
      matchedLabels: String(matchedLabels),
      ruledOut: JSON.stringify(ruledOut),
    },
  }));
}
