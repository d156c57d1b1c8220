import { closest } from 'fastest-levenshtein';
import { Field } from '../base/parsing/field.js';
import { FLEET_ANNOTATIONS, misspeltIn, readFleetLimits } from '../input/read-fleet-limits.js';
import { endingAnnotationsIn, endingRuleOf } from '../model/ending-rule.js';
import { MAX_REPLICAS_ANNOTATION, MIN_REPLICAS_ANNOTATION, RISK_ANNOTATION } from '../model/fleet.js';
import { CLOSED_ANNOTATION } from '../model/game-server.js';
import { messageOf, quote } from '../protocol/errors.js';
import { decodeFleet } from '../store/kubernetes/fleet-json.js';
import type { KubernetesObject } from '../store/kubernetes/objects.js';
import { error, orOk, warning, type Check, type Finding } from './findings.js';
import { placeOf } from './install.js';

const SIZING = [MAX_REPLICAS_ANNOTATION, MIN_REPLICAS_ANNOTATION, RISK_ANNOTATION];

interface FleetJson extends KubernetesObject {
  readonly spec?: { readonly template?: { readonly metadata?: KubernetesObject['metadata'] } };
}

const fieldOf = (annotations: object) => new Field(annotations, 'json');

function problemsOf(fleet: FleetJson): Finding[] {
  const what = `the Fleet ${placeOf(fleet)}`;
  const [own, ofServers] = [fleet.metadata.annotations ?? {}, fleet.spec?.template?.metadata?.annotations ?? {}];
  const problems = misspeltIn(fieldOf({ ...own, ...ofServers }))
    .filter((key) => key !== CLOSED_ANNOTATION)
    .map((key) =>
      error(`${what} has ${quote(key)}, which Usher does not read`, `Did you mean ${closest(key, FLEET_ANNOTATIONS)}?`),
    );
  for (const key of SIZING.filter((each) => each in ofServers && !(each in own)))
    problems.push(
      error(`${what} has ${key} in its template, where it is not read`, "Move it to the Fleet's own metadata."),
    );

  const { newServer, endingAnnotations } = decodeFleet(fleet);
  const { problem } = endingRuleOf(
    { ...newServer, endingAnnotations: endingAnnotationsIn(ofServers) },
    endingAnnotations,
  );
  if (problem)
    problems.push(
      error(
        `${what} has a bad ${problem.annotation}: ${problem.cause}`,
        'Correct it. Until then, its empty servers do not end.',
      ),
    );
  try {
    if (SIZING.some((key) => key in own)) readFleetLimits(fieldOf(own));
  } catch (thrown) {
    problems.push(
      error(
        `${what} has a bad annotation: ${messageOf(thrown)}`,
        'Correct it. Until then, Usher does not size the Fleet.',
      ),
    );
  }
  return problems;
}

export const checkFleets: Check = async function* (install) {
  const fleets = await install.fleets();
  const [served, others] = [
    fleets.filter((each) => install.serves(each)),
    fleets.filter((each) => !install.serves(each)),
  ];
  for (const namespace of new Set(others.map(({ metadata }) => metadata.namespace)))
    yield warning(
      `Usher does not serve ${namespace ?? ''}, which has Fleets`,
      'If callers ask for those, add it to allocator.namespaces.',
    );
  yield* orOk(served.flatMap(problemsOf), `no Fleet has a bad annotation, of ${served.length}`);
};
