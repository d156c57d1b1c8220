// Kubernetes allows 256 KiB of annotations, which the ledger shares with the callers' and the game's.
import { merged, type StringMap } from '../base/collections.js';
import { invalid, type UsherError } from '../protocol/errors.js';
import { LAST_ALLOCATED, type GameServer } from '../model/game-server.js';
import { annotationBytes, MAX_ANNOTATION_BYTES } from '../model/labels.js';
import type { KeyedGrant, Ledger } from '../model/ledger-types.js';
import type { AllocationRequest } from '../model/request.js';
import { annotationsOf } from './annotations.js';
import { textBytes } from './holdings.js';
import { isNeeded, withinLimits } from './keyed-records.js';
import { effectsBytes, LEDGER_ANNOTATION } from './ledger-format.js';
import { MAX_MATCH_BYTES } from './match-format.js';
import { detailBytes } from './pending.js';

const MOST_KEYS_NEEDED = 1000;
/** Room for last-allocated, and for the ledger to take in one more grant. */
const BOOKKEEPING_BYTES = 1024;
/** Kept free of new keys, for what the standing ones may yet gain. */
const RESERVE_BYTES = 12 * 1024;
// These bound Usher's annotations, which are then seldom encoded just to be measured.
const MOST_BYTES_PER_ROW = 72;
const MOST_BYTES_BESIDE_KEYS = 12 * 1024 + MAX_MATCH_BYTES;

const rowSizes = new WeakMap<KeyedGrant, number>();

function mostBytesOf(record: KeyedGrant): number {
  let bytes = rowSizes.get(record);
  if (bytes === undefined) {
    const { holders, effects, client = '' } = record;
    const texts = [client, ...holders].reduce((sum, each) => sum + textBytes(each), 0);
    rowSizes.set(record, (bytes = MOST_BYTES_PER_ROW + texts + effectsBytes(effects) + detailBytes(record)));
  }
  return bytes;
}

/** Whether Usher's annotations leave `spare` bytes beside the others. */
function leavesRoom(ledger: Ledger | undefined, others: StringMap, spare: number): boolean {
  const room = MAX_ANNOTATION_BYTES - annotationBytes(others) - spare;
  if (!ledger) return room >= 0;
  // The first bound spares a look at each grant.
  if (ledger.keyed.length <= 1 && room >= MAX_ANNOTATION_BYTES / 2) return true;
  const most = ledger.keyed.reduce((bytes, record) => bytes + mostBytesOf(record), MOST_BYTES_BESIDE_KEYS);
  return room >= most || room >= Buffer.byteLength(Object.values(annotationsOf(ledger)).join(''));
}

/** Whether there is room for what a grant can do without: more holders, and the values of a partial lapse. */
export const hasAmpleRoom = ({ annotations, ledger }: GameServer): boolean =>
  leavesRoom(ledger, annotations, MAX_MATCH_BYTES);

/** Keys that are needed are never forgotten, so a shared server takes only so many. */
export function hasRoomForKey(server: GameServer, bytes: number): boolean {
  const { ledger, annotations } = server;
  if (!ledger || ledger.keyed.length === 0) return true;
  const { keyed } = ledger;
  const isFull =
    keyed.length >= MOST_KEYS_NEEDED && keyed.filter((each) => isNeeded(server, each)).length >= MOST_KEYS_NEEDED;
  const fits = (kept: Ledger) => leavesRoom(kept, annotations, RESERVE_BYTES + bytes);
  return !isFull && (fits(ledger) || fits({ ...ledger, keyed: withinLimits(keyed, server) }));
}

/** Why the request's annotations do not fit on this server, if so. */
export function annotationOverflow(server: GameServer, request: AllocationRequest): UsherError | undefined {
  if (leavesRoom(server.ledger, merged(server.annotations, request.metadata.annotations), BOOKKEEPING_BYTES))
    return undefined;
  return invalid(
    `${request.metadataField}.annotations`,
    `with those of ${server.name}, ${LAST_ALLOCATED} and ${LEDGER_ANNOTATION}, they exceed the limit of 256 KiB`,
  );
}
