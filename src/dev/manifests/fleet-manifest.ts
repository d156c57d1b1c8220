// Reads a Fleet, and adds what the Agones controller adds to the servers that it makes.
import type { StringMap } from '../../base/collections.js';
import type { Field } from '../../base/parsing/field.js';
import { FLEET_ANNOTATIONS, misspeltIn, readFleetLimits, type FleetLimits } from '../../input/read-fleet-limits.js';
import { readLabels } from '../../input/read-request.js';
import { endingAnnotationsIn, endingRuleOf } from '../../model/ending-rule.js';
import { MAX_REPLICAS_ANNOTATION, SET_LABEL } from '../../model/fleet.js';
import { FLEET_LABEL, type EndingAnnotations } from '../../model/game-server.js';
import type { Priority } from '../../model/request.js';
import { MAX_REPLICAS, type Scaling } from './autoscaling.js';
import { choice, isEmpty, type Reading } from './reading.js';
import { readScheduling, readTemplate, type Template } from './template.js';

const FIELDS = ['replicas', 'template', 'scheduling', 'strategy', 'priorities', 'allocationOverflow'];
const VERSION_ANNOTATION = 'agones.dev/sdk-version';
const AGONES_VERSION = '1.60.0';

export interface FleetManifest {
  readonly template: Template;
  /** From the annotations that Usher's autoscaler webhook needs. */
  readonly limits?: FleetLimits | undefined;
  readonly endingAnnotations?: EndingAnnotations | undefined;
  /** How many servers it starts with. Allocated ones count. */
  readonly replicas: number;
  /** Which servers go first when it shrinks. */
  readonly priorities: readonly Priority[];
  /** For Allocated servers beyond its size. */
  readonly overflow?: { readonly labels: StringMap; readonly annotations: StringMap } | undefined;
  readonly autoscaler?: { readonly scaling: Scaling; readonly syncMs: number };
  /** Unlike a real Fleet, it replaces a server as soon as that is taken. */
  readonly refills?: boolean;
}

/** As Agones' webhook lets a GameServer in. */
export function admitted(template: Template): Template {
  const { server } = template;
  const annotations = new Map([[VERSION_ANNOTATION, AGONES_VERSION], ...server.annotations]);
  return { ...template, server: { ...server, annotations } };
}

const readPriority = (field: Field): Priority => ({
  type: field.only(['type', 'key', 'order']).get('type').enum(['Counter', 'List']),
  key: field.get('key').string(),
  order: choice(field.get('order'), ['Ascending', 'Descending']),
});

const readOverflow = (field: Field): FleetManifest['overflow'] =>
  isEmpty(field)
    ? undefined
    : {
        labels: readLabels(field.only(['labels', 'annotations']).get('labels')),
        annotations: field.get('annotations').map((value) => value.string()),
      };

export function readFleet(fleet: Field, defaultReplicas: number, reading: Reading): FleetManifest {
  const spec = fleet.get('spec').only(FIELDS);
  const body = spec.get('template').only(['metadata', 'spec']);
  if (body.isAbsent) throw body.invalid('is required');
  const replicas = spec.get('replicas').isAbsent ? defaultReplicas : Number(spec.get('replicas').natural());
  if (replicas > MAX_REPLICAS) throw spec.get('replicas').invalid(`must be at most ${MAX_REPLICAS}`);

  const template = admitted(readTemplate(fleet.get('metadata'), body, reading));
  const scheduling = readScheduling(spec.get('scheduling'));
  if (template.scheduling !== scheduling) reading.unused(body.get('spec').get('scheduling'), "the Fleet's own wins");
  reading.unused(spec.get('strategy'), 'manifests are read once, so nothing is rolled out');
  const { server } = template;
  const annotations = fleet.get('metadata').get('annotations');
  for (const key of misspeltIn(annotations))
    reading.unused(annotations.get(key), `Usher reads only ${FLEET_ANNOTATIONS.join(', ')}`);
  const endingAnnotations = endingAnnotationsIn(Object.fromEntries(annotations.map((each) => each.string())));
  const { problem } = endingRuleOf(server, endingAnnotations);
  if (problem) reading.unused(annotations.get(problem.annotation), problem.cause);
  // A label's value has 63 characters at most.
  const labels = new Map(server.labels)
    .set(FLEET_LABEL, server.name)
    .set(SET_LABEL, `${server.name.slice(0, 57)}-local`);
  return {
    template: { ...template, scheduling, server: { ...server, labels, owner: server.name } },
    endingAnnotations,
    limits: annotations.get(MAX_REPLICAS_ANNOTATION).isAbsent ? undefined : readFleetLimits(annotations),
    replicas,
    priorities: spec.get('priorities').list().map(readPriority),
    overflow: readOverflow(spec.get('allocationOverflow')),
  };
}
