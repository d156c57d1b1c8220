import { quote } from '../protocol/errors.js';
import type { Field } from '../base/parsing/field.js';
import { EMPTY_FOR_ANNOTATION, PLAYERS_ANNOTATION } from '../model/ending-rule.js';
import { MAX_REPLICAS_ANNOTATION, MIN_REPLICAS_ANNOTATION, RISK_ANNOTATION } from '../model/fleet.js';
import { RESERVED_PREFIX } from '../model/game-server.js';

export interface FleetLimits {
  readonly minReplicas: number;
  readonly maxReplicas: number;
  /** The chance that steady calls use up the spare servers before new ones are Ready. */
  readonly risk: number;
}

export const DEFAULT_RISK = 0.0001;
const RISK_PERCENTS = { least: 0.000001, most: 50 };

export const FLEET_ANNOTATIONS = [
  MAX_REPLICAS_ANNOTATION,
  MIN_REPLICAS_ANNOTATION,
  RISK_ANNOTATION,
  PLAYERS_ANNOTATION,
  EMPTY_FOR_ANNOTATION,
];

/** The keys under Usher's prefix that it does not read. */
export const misspeltIn = (annotations: Field): string[] =>
  [...annotations.map((each) => each).keys()].filter(
    (key) => key.startsWith(RESERVED_PREFIX) && !FLEET_ANNOTATIONS.includes(key),
  );

function readRisk(field: Field): number {
  if (field.isAbsent) return DEFAULT_RISK;
  const { least, most } = RISK_PERCENTS;
  const percent = Number(/^(\d*\.?\d+) ?%$/.exec(field.string().trim())?.[1]);
  if (percent >= least && percent <= most) return percent / 100;
  throw field.invalid(`must be from ${least}% to ${most}%, with the percent sign, not ${quote(field.string())}`);
}

/** What a Fleet's annotations say of its size. Agones' webhook policy has no such fields. */
export function readFleetLimits(annotations: Field): FleetLimits {
  const read = (field: Field) => {
    const text = field.string().trim();
    if (!/^\d{1,9}$/.test(text)) throw field.invalid(`must be a whole number of up to nine digits, not ${quote(text)}`);
    return Number(text);
  };
  const [least, most] = [annotations.get(MIN_REPLICAS_ANNOTATION), annotations.get(MAX_REPLICAS_ANNOTATION)];
  const gate = annotations.isAbsent ? ', and Agones sends it only with FleetAutoscaleRequestMetaData on' : '';
  if (most.isAbsent) throw most.invalid(`is required on the Fleet${gate}`);
  const limits = { minReplicas: least.isAbsent ? 0 : read(least), maxReplicas: read(most) };
  if (limits.minReplicas > limits.maxReplicas) throw least.invalid(`must not be above ${MAX_REPLICAS_ANNOTATION}`);
  return { ...limits, risk: readRisk(annotations.get(RISK_ANNOTATION)) };
}
