// The shape of a GameServerAllocation in Agones 1.60. Requests are read by it, and `kubectl explain` prints it.
import type { Schema } from './schema.js';

export const GROUP = 'allocation.agones.dev';
export const VERSION = 'v1';
export const KIND = 'GameServerAllocation';
export const GROUP_VERSION = `${GROUP}/${VERSION}`;

const text = (description: string): Schema => ({ type: 'string', description });
const integer = (description: string): Schema => ({ type: 'integer', format: 'int64', description });
const oneOf = (description: string, names: string[]): Schema => ({ ...text(description), enum: names });
const firstOrOneOf = (description: string, names: [string, ...string[]]): Schema => ({
  ...oneOf(description, names),
  default: names[0],
});
const listOf = (description: string, items: Schema): Schema => ({ type: 'array', description, items });
const texts = (description: string): Schema => listOf(description, { type: 'string' });
const mapOf = (description: string, additionalProperties: Schema = { type: 'string' }): Schema => ({
  type: 'object',
  description,
  additionalProperties,
});
const object = (description: string, properties: Record<string, Schema>, required?: string[]): Schema => ({
  type: 'object',
  description,
  properties,
  ...(required && { required }),
});
const unused = (type: Schema['type'], ...names: string[]): Record<string, Schema> =>
  Object.fromEntries(
    names.map((name) => [
      name,
      { type, description: 'Accepted, and not used.', readOnly: true, ...(type === 'array' && { items: ANY }) },
    ]),
  );
const ANY: Schema = { type: 'object' };

const LABEL_SELECTOR = {
  matchLabels: mapOf('Labels that must all be present, with these values.'),
  matchExpressions: listOf(
    'Conditions on labels that must all hold.',
    object(
      'A condition on one label.',
      {
        key: text("The label's name."),
        operator: oneOf('How the label is compared.', ['In', 'NotIn', 'Exists', 'DoesNotExist']),
        values: texts('For In and NotIn.'),
      },
      ['operator'],
    ),
  ),
};

const ROOM = {
  minAvailable: integer('The least room left.'),
  maxAvailable: integer('The most room left. 0 means no maximum.'),
};

const selector = (description: string): Schema =>
  object(description, {
    ...LABEL_SELECTOR,
    gameServerState: firstOrOneOf('The state that the server must be in.', ['Ready', 'Allocated']),
    counters: mapOf(
      'Counters that the server must have, by name.',
      object('Bounds on one counter.', {
        minCount: integer('The lowest count.'),
        maxCount: integer('The highest count. 0 means no maximum.'),
        ...ROOM,
      }),
    ),
    lists: mapOf(
      'Lists that the server must have, by name.',
      object('Bounds on one list.', { containsValue: text('A value that the list must hold.'), ...ROOM }),
    ),
    // Agones has retired player tracking, and ignores it too.
    ...unused('object', 'players'),
  });

const SPEC = object('Which server to take, and what to change on it.', {
  selectors: listOf('The first selector that matches any server is used.', selector('Which servers match.')),
  preferred: listOf('Deprecated. Without selectors, these are tried first.', selector('Which servers match.')),
  required: selector('Deprecated. Without selectors, this is tried last. By default it is any Ready server.'),
  scheduling: firstOrOneOf('Packed fills one node after another. Distributed spreads.', ['Packed', 'Distributed']),
  priorities: listOf(
    'Orders the matching servers by the room that they have left.',
    object(
      'One counter or list to order by.',
      {
        type: oneOf('Whether the key names a counter or a list.', ['Counter', 'List']),
        key: text('Its name.'),
        order: firstOrOneOf('Ascending puts the fullest server first.', ['Ascending', 'Descending']),
      },
      ['type'],
    ),
  ),
  metadata: object('Is merged into the metadata of the server.', {
    labels: mapOf('Labels to set.'),
    annotations: mapOf('Annotations to set.'),
  }),
  counters: mapOf(
    "Changes to the server's counters, by name.",
    object('A change to one counter.', {
      action: oneOf('Needs an amount.', ['Increment', 'Decrement']),
      amount: integer('Needs an action.'),
      capacity: integer('A new capacity, which is set first.'),
    }),
  ),
  lists: mapOf(
    "Changes to the server's lists, by name.",
    object('A change to one list.', {
      addValues: texts('Are added while they fit.'),
      deleteValues: texts('Are deleted last.'),
      capacity: integer('A new capacity of up to 1000, which is set first.'),
    }),
  ),
  multiClusterSetting: object("Follows the namespace's GameServerAllocationPolicies.", {
    enabled: { type: 'boolean', description: 'Whether to follow them.' },
    policySelector: object('Which policies to follow. By default, all.', LABEL_SELECTOR),
  }),
});

const STATUS = object('The result. It is ignored in a request.', {
  state: oneOf('UnAllocated: no server matched. Contention: none could be kept for this call.', [
    'Allocated',
    'UnAllocated',
    'Contention',
  ]),
  gameServerName: text('The name of the GameServer.'),
  address: text('The address that players connect to.'),
  addresses: listOf(
    'All of its addresses.',
    object('One address.', { type: text('Such as ExternalIP.'), address: text('An IP address or a host name.') }),
  ),
  ports: listOf('Its ports.', object('One port.', { name: text('Its name.'), port: integer('Its number.') })),
  nodeName: text('The Node that it runs on.'),
  source: text('"local", or the endpoint of the cluster that it is in.'),
  metadata: object('Its metadata, as this call left it.', {
    labels: mapOf('Its labels.'),
    annotations: mapOf('Its annotations.'),
  }),
  counters: mapOf(
    'Its counters, as this call left them.',
    object('One counter.', { count: integer('Its count.'), capacity: integer('Its highest count.') }),
  ),
  lists: mapOf(
    'Its lists, as this call left them.',
    object('One list.', { values: texts('Its values.'), capacity: integer('The most values that it holds.') }),
  ),
});

export const ALLOCATION_SCHEMA = object(
  'Creating one allocates a GameServer. The reply has the result in its status, and the object is not stored.',
  {
    apiVersion: firstOrOneOf('The group and version.', [GROUP_VERSION]),
    kind: firstOrOneOf('The kind.', [KIND]),
    metadata: object("The usual metadata. Annotations under usher.dev/ are the call's options.", {
      name: text("In the reply, the GameServer's name takes its place."),
      generateName: text('Accepted, and not used.'),
      namespace: text("The servers' namespace."),
      labels: mapOf('Labels of this object. For those of the server, see spec.metadata.'),
      annotations: mapOf('Options, such as usher.dev/idempotency-key and usher.dev/wait.'),
      ...unused('string', 'uid', 'resourceVersion', 'selfLink', 'creationTimestamp', 'deletionTimestamp'),
      ...unused('integer', 'generation', 'deletionGracePeriodSeconds'),
      ...unused('array', 'ownerReferences', 'managedFields'),
      finalizers: { ...texts('Accepted, and not used.'), readOnly: true },
    }),
    spec: SPEC,
    status: { ...STATUS, readOnly: true },
  },
);
