import { merged } from '../base/collections.js';
import { invalid, type UsherError } from '../base/errors.js';
import { LAST_ALLOCATED, type GameServer } from '../model/game-server.js';
import { annotationBytes, MAX_ANNOTATION_BYTES } from '../model/labels.js';
import type { AllocationRequest } from '../model/request.js';
import { annotationsOf } from './annotations.js';
import { LEDGER_ANNOTATION } from './ledger-format.js';
import { MAX_MATCH_BYTES } from './match-format.js';
import { MAX_DETAIL_BYTES } from './pending.js';

/** Room for last-allocated, and for the ledger to take in one more grant. */
const BOOKKEEPING_BYTES = 1024;
// These bound Usher's annotations, which are then seldom encoded just to be measured.
const MOST_BYTES_PER_KEY = 640;
const MOST_BYTES_BESIDE_KEYS = 8 * 1024 + MAX_DETAIL_BYTES + MAX_MATCH_BYTES;

const mostBytesOf = (ledger: GameServer['ledger']) =>
  MOST_BYTES_BESIDE_KEYS + MOST_BYTES_PER_KEY * (ledger?.keyed.length ?? 0);

/** Whether the server's own annotations leave room for the most that Usher's can take. */
export const hasAmpleRoom = ({ annotations, ledger }: GameServer): boolean =>
  MAX_ANNOTATION_BYTES - annotationBytes(annotations) >= mostBytesOf(ledger);

/** Why the request's annotations do not fit on this server, if so. */
export function annotationOverflow(server: GameServer, request: AllocationRequest): UsherError | undefined {
  const { ledger } = server;
  const room =
    MAX_ANNOTATION_BYTES -
    BOOKKEEPING_BYTES -
    annotationBytes(merged(server.annotations, request.metadata.annotations));
  if (room >= mostBytesOf(ledger)) return undefined;
  if (room >= (ledger ? Buffer.byteLength(Object.values(annotationsOf(ledger)).join('')) : 0)) return undefined;
  return invalid(
    `${request.metadataField}.annotations`,
    `with those of ${server.name}, ${LAST_ALLOCATED} and ${LEDGER_ANNOTATION}, they exceed the limit of 256 KiB`,
  );
}
