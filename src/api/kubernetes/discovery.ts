// What the API server and kubectl ask, to learn what is served here.
import { digest } from '../../base/hash.js';
import { ALLOCATION_SCHEMA, GROUP, GROUP_VERSION, KIND, VERSION } from '../../input/manifest/allocation-schema.js';
import type { HttpExchange } from '../../net/transport/http-exchange.js';

export const RESOURCE = 'gameserverallocations';
export const GROUP_PATH = `/apis/${GROUP_VERSION}`;

const GROUP_VERSION_KIND = { group: GROUP, version: VERSION, kind: KIND };
const SINGULAR = KIND.toLowerCase();
const NAMES = { verbs: ['create'], shortNames: ['gsa'] };
const ONLY_VERSION = { groupVersion: GROUP_VERSION, version: VERSION };
const API_GROUP = { name: GROUP, versions: [ONLY_VERSION], preferredVersion: ONLY_VERSION };

/** "Aggregated discovery": every group and resource in one reply. */
const AGGREGATED_TYPE = 'application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList';
const AGGREGATED_GROUP = {
  metadata: { name: GROUP },
  versions: [
    {
      version: VERSION,
      freshness: 'Current',
      resources: [
        {
          resource: RESOURCE,
          responseKind: GROUP_VERSION_KIND,
          scope: 'Namespaced',
          singularResource: SINGULAR,
          ...NAMES,
        },
      ],
    },
  ],
};
const aggregated = (...items: object[]) => ({
  kind: 'APIGroupDiscoveryList',
  apiVersion: 'apidiscovery.k8s.io/v2',
  metadata: {},
  items,
});
const AGGREGATED = new Map([
  ['/api', aggregated()],
  ['/apis', aggregated(AGGREGATED_GROUP)],
]);

const SCHEMA_NAME = `${GROUP.split('.').reverse().join('.')}.${VERSION}.${KIND}`;
const CONTENT = { schema: { $ref: `#/components/schemas/${SCHEMA_NAME}` } };
const INFO = { title: GROUP, version: VERSION };
const OPENAPI_V3 = {
  openapi: '3.0.0',
  info: INFO,
  paths: {
    [`${GROUP_PATH}/namespaces/{namespace}/${RESOURCE}`]: {
      parameters: [{ name: 'namespace', in: 'path', required: true, schema: { type: 'string' } }],
      post: {
        operationId: `createAllocationAgonesDevV1Namespaced${KIND}`,
        description: 'Allocates a GameServer.',
        parameters: [{ name: 'dryRun', in: 'query', description: '"All" takes nothing.', schema: { type: 'string' } }],
        requestBody: { required: true, content: { 'application/json': CONTENT, 'application/yaml': CONTENT } },
        responses: { 201: { description: 'The object, with its status.', content: { 'application/json': CONTENT } } },
        'x-kubernetes-action': 'post',
        'x-kubernetes-group-version-kind': GROUP_VERSION_KIND,
      },
      // Only this tells kubectl to leave the checking to the server. Otherwise it lists CRDs, which few callers may.
      patch: {
        description: 'Not served. Every object that is created is checked, whatever fieldValidation says.',
        parameters: [{ name: 'fieldValidation', in: 'query', schema: { type: 'string' } }],
        responses: { 405: { description: 'Always.' } },
        'x-kubernetes-group-version-kind': GROUP_VERSION_KIND,
      },
    },
  },
  components: {
    schemas: { [SCHEMA_NAME]: { ...ALLOCATION_SCHEMA, 'x-kubernetes-group-version-kind': [GROUP_VERSION_KIND] } },
  },
};
const OPENAPI_V3_PATH = `/openapi/v3${GROUP_PATH}`;
/** Clients keep a document for as long as its hash stays the same. */
const OPENAPI_V3_URL = `${OPENAPI_V3_PATH}?hash=${digest(JSON.stringify(OPENAPI_V3), 16)}`;
const OPENAPI_V2_PROTOBUF = 'application/com.github.proto-openapi.spec.v2.v1.0+protobuf';

const NO_BUILD = { gitCommit: '', gitTreeState: '', buildDate: '', goVersion: '', compiler: '' };

const DOCUMENTS = new Map<string, object>([
  // Dynamic clients ask for this first. On a cluster, the API server answers it.
  ['/version', { major: '1', minor: '34', gitVersion: 'v1.34.0+usher', platform: '', ...NO_BUILD }],
  ['/api', { kind: 'APIVersions', versions: [], serverAddressByClientCIDRs: [] }],
  ['/apis', { kind: 'APIGroupList', apiVersion: 'v1', groups: [API_GROUP] }],
  [`/apis/${GROUP}`, { kind: 'APIGroup', apiVersion: 'v1', ...API_GROUP }],
  [
    GROUP_PATH,
    {
      kind: 'APIResourceList',
      apiVersion: 'v1',
      groupVersion: GROUP_VERSION,
      resources: [{ name: RESOURCE, singularName: SINGULAR, namespaced: true, kind: KIND, ...NAMES }],
    },
  ],
  // Given a schema here, kubectl would check objects by rules of its own before Usher sees them.
  ['/openapi/v2', { swagger: '2.0', info: INFO, paths: {}, definitions: {} }],
  ['/openapi/v3', { paths: { [GROUP_PATH.slice(1)]: { serverRelativeURL: OPENAPI_V3_URL } } }],
  [OPENAPI_V3_PATH, OPENAPI_V3],
]);

/**
 * The API server's check that the APIService is available. It reads no body, and drops a connection whose reply has
 * one. Its next check would then queue behind the handshakes of a burst, and if that takes 5 s, every call is refused.
 */
const isAvailabilityCheck = ({ path, headers }: HttpExchange): boolean =>
  path === GROUP_PATH && headers['x-remote-user'] === 'system:kube-aggregator' && headers.accept === undefined;

/** False if there is no such document. */
export function sendDiscovery(exchange: HttpExchange): boolean {
  const path = exchange.path.replace(/\/$/, '');
  const accepted = exchange.headers.accept ?? '';
  const inOne = accepted.includes(AGGREGATED_TYPE) && AGGREGATED.get(path);
  const document = DOCUMENTS.get(path);
  if (inOne) exchange.send(200, JSON.stringify(inOne), { 'content-type': AGGREGATED_TYPE });
  else if (isAvailabilityCheck(exchange)) exchange.send(200, '', {});
  // In protobuf, a document with nothing in it has no bytes.
  else if (path === '/openapi/v2' && accepted.includes('+protobuf'))
    exchange.send(200, '', { 'content-type': OPENAPI_V2_PROTOBUF });
  else if (document) exchange.sendJson(200, document);
  return document !== undefined;
}
