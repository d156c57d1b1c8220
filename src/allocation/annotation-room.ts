import { invalid, type UsherError } from './errors.js';
import { LAST_ALLOCATED, merged, type GameServer } from './game-server.js';
import { annotationBytes, MAX_ANNOTATION_BYTES } from './labels.js';
import { encodeLedger, LEDGER_ANNOTATION, MAX_LEDGER_BYTES } from './ledger-format.js';
import type { AllocationRequest } from './request.js';

/** Room for last-allocated, and for the ledger to take in one more grant. */
const BOOKKEEPING_BYTES = 768;

/** Why the request's annotations do not fit on this server, if so. */
export function annotationOverflow(server: GameServer, request: AllocationRequest): UsherError | undefined {
  const annotations = merged(server.annotations, request.metadata.annotations);
  const bytes = annotationBytes(annotations) + BOOKKEEPING_BYTES;
  if (bytes + MAX_LEDGER_BYTES <= MAX_ANNOTATION_BYTES) return undefined;
  if (bytes + (server.ledger ? Buffer.byteLength(encodeLedger(server.ledger)) : 0) <= MAX_ANNOTATION_BYTES)
    return undefined;
  return invalid(
    `${request.metadataField}.annotations`,
    `with those of ${server.name}, ${LAST_ALLOCATED} and ${LEDGER_ANNOTATION}, they exceed the limit of 256 KiB`,
  );
}
