import { quote } from '../protocol/errors.js';
import type { Field } from '../base/parsing/field.js';
import { MAX_REPLICAS_ANNOTATION, MIN_REPLICAS_ANNOTATION } from '../model/fleet.js';

export interface FleetLimits {
  readonly minReplicas: number;
  readonly maxReplicas: number;
}

/** The least and the most servers that a Fleet's annotations allow. Agones' webhook policy has no such fields. */
export function readFleetLimits(annotations: Field): FleetLimits {
  const read = (field: Field) => {
    const text = field.string().trim();
    if (!/^\d{1,9}$/.test(text)) throw field.invalid(`must be a whole number, not ${quote(text)}`);
    return Number(text);
  };
  const [least, most] = [annotations.get(MIN_REPLICAS_ANNOTATION), annotations.get(MAX_REPLICAS_ANNOTATION)];
  if (most.isAbsent) throw most.invalid('is required on the Fleet');
  const limits = { minReplicas: least.isAbsent ? 0 : read(least), maxReplicas: read(most) };
  if (limits.minReplicas > limits.maxReplicas) throw least.invalid(`must not be above ${MAX_REPLICAS_ANNOTATION}`);
  return limits;
}
