// What a laptop can follow of a GameServer's Pod template.
import type { StringMap } from '../../base/collections.js';
import { quote } from '../../protocol/errors.js';
import type { Field } from '../../base/parsing/field.js';
import { readLabels } from '../../input/read-request.js';
import { choice, type Reading } from './reading.js';

const DEFAULT_GRACE_SECONDS = 30;
const NO_POD = 'there is no Pod';
const NEEDS_RUN = 'only --run starts and stops a game';
const POD_FIELDS = ['containers', 'nodeName', 'nodeSelector', 'tolerations', 'terminationGracePeriodSeconds'];
const CONTAINER_FIELDS = ['name', 'image', 'imagePullPolicy', 'env'];
const FIELD_PATHS = ['metadata.name', 'metadata.namespace', 'spec.nodeName', 'status.hostIP', 'status.podIP'] as const;
/** The first two would describe the image, and the others are how a game finds its ports here. */
const LOCAL_VARIABLES = ['PATH', 'HOME', 'PORT', 'AGONES_SDK_GRPC_PORT', 'AGONES_SDK_HTTP_PORT'];

export interface Taint {
  readonly key: string;
  readonly value: string;
  readonly effect: string;
}

/** An empty key or effect stands for all, and so does an undefined value. */
export type Toleration = Omit<Taint, 'value'> & { readonly value: string | undefined };

export type FieldPath = (typeof FIELD_PATHS)[number];
export type Variable = { readonly name: string } & ({ readonly value: string } | { readonly fieldPath: FieldPath });

export interface PodTemplate {
  /** Empty if the scheduler chooses. */
  readonly nodeName: string;
  /** The labels that its Node must have. */
  readonly nodeSelector: StringMap;
  readonly tolerations: readonly Toleration[];
  /** From SIGTERM to SIGKILL. */
  readonly graceMs: number;
  /** Of the game's container. */
  readonly env: readonly Variable[];
}

export const readTaint = (field: Field): Taint => ({
  key: field.get('key').string(),
  value: field.get('value').string(),
  effect: field.get('effect').string(),
});

const readToleration = (field: Field): Toleration => ({
  ...readTaint(field),
  ...(choice(field.get('operator'), ['Equal', 'Exists']) === 'Exists' && { value: undefined }),
});

function readVariable(field: Field, { unused }: Reading): Variable[] {
  const [name, source] = [field.get('name').string(), field.get('valueFrom')];
  const fieldPath = FIELD_PATHS.find((each) => each === source.get('fieldRef').get('fieldPath').value);
  if (LOCAL_VARIABLES.includes(name)) unused(field, `${name} is set for this machine`);
  else if (fieldPath) return [{ name, fieldPath }];
  else if (source.isAbsent) return [{ name, value: field.get('value').string() }];
  else unused(source, `set ${name} in your shell`);
  return [];
}

function gameContainerOf(spec: Field, containers: readonly Field[]): Field | undefined {
  if (containers.length < 2) return containers[0];
  const name = spec.get('container').string();
  const container = containers.find((each) => each.get('name').value === name);
  if (container) return container;
  throw spec
    .get('container')
    .invalid(name ? `no container is named ${quote(name)}` : 'is required with several containers');
}

const namesIn = (object: Field): Iterable<string> => object.map(() => undefined).keys();

function noteUnused(container: Field, { unused, isRun }: Reading): void {
  for (const name of namesIn(container)) {
    if (name === 'command' || name === 'args')
      unused(container.get(name), isRun ? '--run is the whole command' : NEEDS_RUN);
    else if (!CONTAINER_FIELDS.includes(name)) unused(container.get(name), NO_POD);
  }
}

/** `spec` is the GameServer's. Whatever is not known to work is listed, so a new field of Kubernetes is too. */
export function readPodTemplate(spec: Field, reading: Reading): PodTemplate {
  const { unused, isRun } = reading;
  const pod = spec.get('template').get('spec');
  const containers = pod.get('containers').list();
  const game = gameContainerOf(spec, containers);
  const grace = pod.get('terminationGracePeriodSeconds');

  for (const name of ['labels', 'annotations']) unused(spec.get('template').get('metadata').get(name), NO_POD);
  for (const name of namesIn(pod)) {
    const field = pod.get(name);
    if (!POD_FIELDS.includes(name) && !(name === 'restartPolicy' && field.value === 'Never')) unused(field, NO_POD);
  }
  for (const container of containers) {
    if (container === game) noteUnused(container, reading);
    else unused(container, NO_POD);
  }
  if (!isRun) for (const field of game ? [game.get('env'), grace] : [grace]) unused(field, NEEDS_RUN);

  return {
    nodeName: pod.get('nodeName').string(),
    nodeSelector: readLabels(pod.get('nodeSelector')),
    tolerations: pod.get('tolerations').list().map(readToleration),
    graceMs: 1000 * (grace.isAbsent ? DEFAULT_GRACE_SECONDS : Number(grace.natural())),
    env: (isRun && game ? game.get('env').list() : []).flatMap((each) => readVariable(each, reading)),
  };
}
