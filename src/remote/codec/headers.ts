import { Metadata } from '@grpc/grpc-js';
import { OPTION_RULES, type OptionKind, type OptionName } from '../../protocol/call-options.js';
import { invalid } from '../../protocol/errors.js';
import { formatPings } from '../../protocol/pings.js';
import type { AllocateOptions, Pings } from '../../protocol/types.js';

function format(kind: OptionKind, value: NonNullable<AllocateOptions[OptionName]>): string {
  if (kind === 'pings') return formatPings(value as readonly Pings[]);
  if (kind === 'duration') return `${Math.ceil(Number(value))}ms`;
  const text = (value as string | number | boolean | readonly string[]).toString();
  return kind === 'selector' ? text.trim() : text;
}

/** The call's options as gRPC metadata. */
export function headersFor(options: AllocateOptions): Metadata {
  const metadata = new Metadata();
  for (const [name, { header, kind, scope }] of OPTION_RULES) {
    const value = options[name];
    if (value === undefined) continue;
    const text = format(kind, value);
    // A grant's confirm rule is never dropped in silence: it would then lapse, or fail to.
    if (scope !== 'grant' && !['key', 'count', 'ping'].includes(kind) && (!value || text === '')) continue;
    // HTTP/2 drops a header with a space at either end, and the call would then run without it.
    if (!/^[!-~](?:[ -~]*[!-~])?$/.test(text))
      throw invalid(header, 'must be printable ASCII, with no space at either end');
    metadata.set(header, text);
  }
  return metadata;
}
