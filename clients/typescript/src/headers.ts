import { Metadata } from '@grpc/grpc-js';
import { invalid } from './errors.js';
import type { AllocateOptions } from './types.js';

/** The call's options as gRPC metadata. */
export function headersFor({
  idempotencyKey,
  waitMs,
  strict,
  nodeSelector,
  isRetry,
  callId,
}: AllocateOptions): Metadata {
  const headers = {
    'idempotency-key': idempotencyKey,
    'usher-wait': waitMs ? `${Math.ceil(waitMs)}ms` : undefined,
    'usher-strict': strict ? 'true' : undefined,
    'usher-node-selector': nodeSelector?.trim() === '' ? undefined : nodeSelector?.trim(),
    'usher-retry': isRetry ? 'true' : undefined,
    'usher-call-id': callId,
  };
  const metadata = new Metadata();
  for (const [name, value] of Object.entries(headers)) {
    if (value === undefined) continue;
    // HTTP/2 drops a header with a space at either end, and the call would then run without it.
    if (!/^[!-~](?:[ -~]*[!-~])?$/.test(value))
      throw invalid(name, 'must be printable ASCII, with no space at either end');
    metadata.set(name, value);
  }
  return metadata;
}
