import { NOTHING } from '../base/collections.js';
import type { EndingAnnotations, GameServer } from './game-server.js';

export const SET_LABEL = 'agones.dev/gameserverset';
export const MAX_REPLICAS_ANNOTATION = 'usher.dev/max-replicas';
export const MIN_REPLICAS_ANNOTATION = 'usher.dev/min-replicas';
export const RISK_ANNOTATION = 'usher.dev/shortage-risk';

/** Hashes of a server template. Equal templates have the same `loose` one, however they were written. */
export interface TemplateHashes {
  readonly loose: string;
  /** This one also tells false and 0 from unset, which only some fields do. */
  readonly exact: string;
}

export interface Fleet {
  readonly namespace: string;
  readonly name: string;
  /** The size that it should have. */
  readonly replicas: number;
  /** It has the annotation that Usher's autoscaler webhook needs. */
  readonly hasMaximum: boolean;
  readonly endingAnnotations: EndingAnnotations | undefined;
  /** What its template makes, once that is Ready. */
  readonly newServer: GameServer;
  readonly template: TemplateHashes;
}

/** Why the autoscaler webhook asks for a size. "held" is a surplus that it may not give up yet. */
export type SizeReason = 'demand' | 'maximum' | 'minimum' | 'shrinking' | 'held';

/** A GameServerSet: the servers of one build of a Fleet. */
export interface ServerSet {
  readonly namespace: string;
  readonly name: string;
  readonly fleet: string;
  readonly createdAt: string;
  readonly template: TemplateHashes;
}

/** A Ready server with nothing else of its own, to try calls on. */
export const newServerLike = ({
  labels,
  counters,
  lists,
}: Pick<GameServer, 'labels' | 'counters' | 'lists'>): GameServer => ({
  namespace: '',
  name: '',
  uid: '',
  version: '',
  generation: 1,
  state: 'Ready',
  hasCopiedLedger: false,
  owner: undefined,
  isClosed: false,
  endingAnnotations: undefined,
  deleting: false,
  labels,
  annotations: NOTHING,
  nodeName: '',
  address: '0.0.0.0',
  addresses: [],
  declaresPorts: false,
  ports: [],
  counters,
  lists,
  ledger: undefined,
});

/**
 * The sets that a Fleet is rolling away from. Agones rolls to the set that has the Fleet's template, which after a
 * rollback is not the latest. Until it has made that set, the latest one is the newest build there is.
 */
export function oldSetsOf({ template }: Fleet, sets: readonly ServerSet[]): ServerSet[] {
  const latest = sets.reduce((time, { createdAt }) => (createdAt > time ? createdAt : time), '');
  const tests: ((set: ServerSet) => boolean)[] = [
    (set) => set.template.exact === template.exact,
    (set) => set.template.loose === template.loose,
    (set) => set.createdAt === latest,
  ];
  const isNewest = tests.find((test) => sets.some(test));
  return sets.filter((set) => !isNewest?.(set));
}
