import { invalid, quote, UsherError } from '../../protocol/errors.js';
import { LAST_ALLOCATED } from '../../model/game-server.js';
import { annotationBytes, keyProblem, MAX_ANNOTATION_BYTES, valueProblem } from '../../model/labels.js';
import { wasAllocatedSince, type Edit, type ServedServer } from './served-server.js';

const METADATA_PREFIX = 'agones.dev/sdk-';
/** A game must leave the allocator room for a ledger of 256 keys. */
const ANNOTATION_BYTES_FOR_GAMES = MAX_ANNOTATION_BYTES - 112 * 1024;

export interface Setting {
  /** "RequestReady" where the Agones controller finishes the step. */
  readonly readyState: 'Ready' | 'RequestReady';
  readonly locate: (server: ServedServer) => ServedServer;
}

/** No call changes the state of such a server. */
export const isOver = ({ deleting, state }: ServedServer): boolean =>
  deleting || state === 'Shutdown' || state === 'Unhealthy';

const moveTo = (server: ServedServer, state: string, reservedUntil?: number): ServedServer =>
  server.state === state && server.reservedUntil === reservedUntil ? server : { ...server, state, reservedUntil };

/** An allocation that overtakes the call stands, just as if it had come a moment after. */
export const ready =
  ({ readyState, locate }: Setting): Edit =>
  (server, seen) =>
    isOver(server) || wasAllocatedSince(server, seen)
      ? server
      : moveTo(locate(server), server.state === 'Ready' ? 'Ready' : readyState);

export const allocate =
  ({ locate }: Setting, stamp: string): Edit =>
  (server) =>
    isOver(server)
      ? server
      : {
          ...moveTo(locate(server), 'Allocated'),
          annotations: new Map(server.annotations).set(LAST_ALLOCATED, stamp),
          ownStamp: stamp,
        };

export const reserve =
  ({ locate }: Setting, until: number | undefined): Edit =>
  (server, seen) => {
    if (wasAllocatedSince(server, seen))
      throw new UsherError('ABORTED', 'the server was allocated before it could be reserved');
    return isOver(server) ? server : moveTo(locate(server), 'Reserved', until);
  };

export const isReservationOver = ({ state, reservedUntil = Infinity, deleting }: ServedServer, now: number): boolean =>
  state === 'Reserved' && reservedUntil <= now && !deleting;

export const endReservation =
  (setting: Setting, now: number): Edit =>
  (server) =>
    isReservationOver(server, now) ? ready(setting)(server, server) : server;

export const end =
  (state: 'Shutdown' | 'Unhealthy'): Edit =>
  (server) =>
    isOver(server) ? server : moveTo(server, state);

export function setMetadata(kind: 'labels' | 'annotations', name: string, value: string): Edit {
  const key = METADATA_PREFIX + name;
  const badKey = keyProblem(key);
  if (badKey) throw invalid('key', `${quote(key)}: ${badKey}`);
  const badValue = kind === 'labels' && valueProblem(value);
  if (badValue) throw invalid('value', badValue);
  return (server) => {
    if (server[kind].get(key) === value) return server;
    const changed = new Map(server[kind]).set(key, value);
    if (annotationBytes(changed) > Math.max(ANNOTATION_BYTES_FOR_GAMES, annotationBytes(server[kind]))) {
      throw invalid('value', `the server's ${kind} would exceed ${ANNOTATION_BYTES_FOR_GAMES / 1024} KiB`);
    }
    return { ...server, [kind]: changed };
  };
}
