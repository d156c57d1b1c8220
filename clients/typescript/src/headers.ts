import { Metadata } from '@grpc/grpc-js';
import { OPTION_RULES, type OptionKind, type OptionName } from './call-options.js';
import { invalid } from './errors.js';
import type { AllocateOptions } from './types.js';

/** Undefined for a value that asks for nothing. */
function format(kind: OptionKind, value: NonNullable<AllocateOptions[OptionName]>): string | undefined {
  switch (kind) {
    case 'key':
      return String(value);
    case 'duration':
      return value ? `${Math.ceil(Number(value))}ms` : undefined;
    case 'boolean':
      return value ? 'true' : undefined;
    case 'selector':
      return String(value).trim() || undefined;
  }
}

/** The call's options as gRPC metadata. */
export function headersFor(options: AllocateOptions): Metadata {
  const metadata = new Metadata();
  for (const [name, { header, kind }] of OPTION_RULES) {
    const value = options[name];
    const text = value === undefined ? undefined : format(kind, value);
    if (text === undefined) continue;
    // HTTP/2 drops a header with a space at either end, and the call would then run without it.
    if (!/^[!-~](?:[ -~]*[!-~])?$/.test(text))
      throw invalid(header, 'must be printable ASCII, with no space at either end');
    metadata.set(header, text);
  }
  return metadata;
}
