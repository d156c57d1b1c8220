import { compareText } from '../../base/collections.js';
import { digest } from '../../base/hash.js';
import { endingAnnotationsIn } from '../../model/ending-rule.js';
import {
  MAX_REPLICAS_ANNOTATION,
  newServerLike,
  type Fleet,
  type ServerSet,
  type TemplateHashes,
} from '../../model/fleet.js';
import { FLEET_LABEL } from '../../model/game-server.js';
import { decodeGameServer, type GameServerJson } from './game-server-json.js';
import { pathOf, type KubernetesObject, type Maybe } from './objects.js';

interface TemplatedJson extends KubernetesObject {
  readonly spec?: Maybe<{
    readonly replicas?: number;
    readonly template?: Maybe<{
      readonly metadata?: Maybe<{ readonly labels?: Maybe<Record<string, string>> }>;
      readonly spec?: Maybe<Pick<NonNullable<GameServerJson['status']>, 'counters' | 'lists'>>;
    }>;
  }>;
}

export const fleetsPath = (namespace: string): string => pathOf('/apis/agones.dev/v1', 'fleets', namespace);
export const serverSetsPath = (namespace: string): string => pathOf('/apis/agones.dev/v1', 'gameserversets', namespace);

/** The fields of a Pod whose values, at any depth, are quantities such as 500m. */
const QUANTITY_FIELDS = ['limits', 'requests', 'overhead', 'sizeLimit', 'divisor'];
const QUANTITY = /^([-+]?[\d.]+(?:[eE][-+]?\d+)?)(?:([numkMGTPE])|([KMGTPE])i)?$/;

function amountOf(text: string): number | string {
  const [, digits, decimal = ' ', binary] = QUANTITY.exec(text) ?? [];
  if (digits === undefined) return text;
  const scale = binary ? 1024 ** ('KMGTPE'.indexOf(binary) + 1) : 1000 ** ('num kMGTPE'.indexOf(decimal) - 3);
  return Number((Number(digits) * scale).toPrecision(12));
}

/** A Fleet is stored as its author wrote it, and a set as Go's encoder does: with empty fields, and 500m for 0.5. */
function plain(value: unknown, isUnset: (value: unknown) => boolean, isQuantity = false): unknown {
  if (Array.isArray(value)) return value.length > 0 ? value.map((item) => plain(item, isUnset)) : undefined;
  if (isUnset(value)) return undefined;
  if (typeof value !== 'object' || value === null) return isQuantity ? amountOf(String(value)) : value;
  const fields = Object.entries(value)
    .map(([name, each]) => [name, plain(each, isUnset, isQuantity || QUANTITY_FIELDS.includes(name))] as const)
    .filter(([, each]) => each !== undefined)
    .sort(([a], [b]) => compareText(a, b));
  return fields.length > 0 ? fields : undefined;
}

function hashesOf(template: unknown): TemplateHashes {
  const hash = (isUnset: (value: unknown) => boolean) => digest(JSON.stringify([plain(template, isUnset)]), 12);
  return { loose: hash((value) => !value), exact: hash((value) => value === null || value === '') };
}

export const decodeFleet = ({ metadata, spec }: TemplatedJson): Fleet => ({
  namespace: metadata.namespace ?? '',
  name: metadata.name,
  replicas: spec?.replicas ?? 0,
  hasMaximum: metadata.annotations?.[MAX_REPLICAS_ANNOTATION] !== undefined,
  endingAnnotations: endingAnnotationsIn(metadata.annotations ?? {}),
  // Agones copies a template's counters and lists into the status.
  newServer: newServerLike(
    decodeGameServer({
      metadata: { name: '', labels: { ...spec?.template?.metadata?.labels, [FLEET_LABEL]: metadata.name } },
      status: spec?.template?.spec,
    }),
  ),
  template: hashesOf(spec?.template),
});

export const decodeServerSet = ({ metadata, spec }: TemplatedJson): ServerSet => ({
  namespace: metadata.namespace ?? '',
  name: metadata.name,
  fleet: metadata.labels?.[FLEET_LABEL] ?? '',
  createdAt: metadata.creationTimestamp ?? '',
  template: hashesOf(spec?.template),
});
