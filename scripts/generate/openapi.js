// The REST calls as OpenAPI, from the protos and the tables that the server itself reads.
import protobuf from 'protobufjs';
import { VERSION } from '../../dist/base/version.js';
import * as headers from '../../dist/protocol/call-options.js';
import { ROUTES } from '../../dist/protocol/calls.js';
import { loadProtos, methodOf } from './protos.js';

const TEXT = { type: 'string' };
const INT64 = { type: 'string', format: 'int64', pattern: '^-?[0-9]+$' };
/** OpenAPI 3.0 has no type for null, and "nullable" does not reach through a reference. */
const NULL = { type: 'object', nullable: true, enum: [null] };
const SCALARS = {
  string: TEXT,
  bool: { type: 'boolean' },
  int32: { type: 'integer', format: 'int32' },
  double: { type: 'number', format: 'double' },
  int64: INT64,
  'google.protobuf.Int64Value': INT64,
  'google.protobuf.StringValue': TEXT,
};
const KINDS = {
  boolean: { type: 'boolean' },
  duration: { ...TEXT, example: '30s' },
  moment: { ...TEXT, enum: ['confirmed'] },
  ping: { type: 'number', minimum: 0 },
};
/** For the options that a caller may send, but that have no flag with a help text. */
const MARKS = {
  isFirst: 'no call with this key has been sent before, so the reply may come sooner',
  isRetry: 'an earlier call with this key may have been granted',
  prefersNear: "with usher-first, try the replica's own cluster first",
};
const REQUIRED = ['namespace', 'idempotencyKey'];
const ERRORS = {
  400: 'The request is invalid, or asks for something that is turned off.',
  401: 'The call has neither a client certificate nor a valid token.',
  403: 'The client may not make this call in this namespace.',
  503: 'Usher cannot answer now. Repeat Allocate only with a key, or if usher-not-run is set.',
  default: 'Another error. After 504, the outcome is unknown.',
};
const NO_GRANT = { 404: 'The key holds no grant.' };
const OWN_ERRORS = {
  Allocate: { 409: 'The call kept losing races, or no game confirmed.', 429: 'No server matches.' },
  GetGrant: NO_GRANT,
  Confirm: NO_GRANT,
};

const sentence = (text) => `${text[0].toUpperCase()}${text.slice(1)}.`;
const described = ({ comment }) =>
  comment && { description: comment.replaceAll('\n', ' ').replace(/ Also (?:GET|POST) .*/, '') };
const json = (schema) => ({ 'application/json': { schema } });
const header = (description) => ({ description, schema: TEXT });

function optionsOf(call) {
  const rules = { Allocate: headers.OPTION_RULES, DryRun: headers.DRY_RUN_RULES }[call] ?? [];
  const options = rules.map(([name, rule]) => [rule.header, rule.flag?.[1] ?? MARKS[name], KINDS[rule.kind]]);
  return [...options, [headers.LOCAL_HEADER, "in a cluster set, keep to the replica's own cluster", KINDS.boolean]]
    .filter(([, help]) => help)
    .map(([name, help, schema = TEXT]) => ({ name, in: 'header', description: sentence(help), schema }));
}

export function openApi() {
  const protos = loadProtos();
  const schemas = {
    Error: {
      type: 'object',
      required: ['code', 'message', 'details'],
      properties: {
        code: { ...SCALARS.int32, description: 'The gRPC code.' },
        message: TEXT,
        details: { type: 'array', items: { type: 'object' } },
      },
    },
  };
  function reference(type) {
    if (type instanceof protobuf.Enum) return { ...TEXT, enum: Object.keys(type.values) };
    const required =
      type.name.endsWith('Request') &&
      type.name !== 'GetCapacityRequest' &&
      REQUIRED.filter((name) => type.fields[name]);
    schemas[type.name] ??= {
      type: 'object',
      ...described(type),
      ...(required && { required }),
      properties: Object.fromEntries(type.fieldsArray.map((field) => [field.name, schemaOf(field)])),
    };
    return { $ref: `#/components/schemas/${type.name}` };
  }
  function schemaOf(field) {
    const one = SCALARS[field.type] ?? reference(field.resolvedType);
    const single = one.$ref ? { oneOf: [one, NULL] } : one;
    const shape = field.map
      ? { type: 'object', additionalProperties: one }
      : field.repeated
        ? { type: 'array', items: one }
        : single;
    return { ...shape, ...described(field), ...(field.options?.deprecated && { deprecated: true }) };
  }
  /** A query spells a nested field a.b, and a map's entries a[key]. */
  const queryOf = (type, prefix = '') =>
    type.fieldsArray.flatMap((field) => {
      if (field.resolvedType instanceof protobuf.Type) return queryOf(field.resolvedType, `${prefix}${field.name}.`);
      const { description, ...schema } = schemaOf(field);
      const required = REQUIRED.includes(field.name) && type.name !== 'GetCapacityRequest';
      return {
        name: prefix + field.name,
        in: 'query',
        required,
        description,
        schema,
        ...(field.map && { style: 'deepObject', explode: true }),
      };
    });

  const everyReply = { [headers.CLUSTER_HEADER]: header("The answering replica's cluster.") };
  const withGrant = { [headers.SOURCE_CLUSTER_HEADER]: header('The cluster that the server is in.') };
  const replyHeaders = {
    Allocate: {
      ...withGrant,
      [headers.REPEAT_HEADER]: header('"true" if an earlier call with the same key made the grant.'),
      [headers.UNRECORDED_HEADER]: header(
        '"true" if something removed the record of the grant, so that its key does not hold.',
      ),
    },
    GetGrant: withGrant,
    Confirm: withGrant,
    DryRun: withGrant,
  };
  const refusalHeaders = {
    [headers.NOT_RUN_TRAILER]: header('"true" if nothing was done for the call.'),
    'retry-after': header('Seconds to wait, if the cluster is overloaded.'),
  };
  const errorOf = ([status, description]) => [
    status,
    {
      description,
      ...(status === '503' && { headers: refusalHeaders }),
      content: json({ $ref: '#/components/schemas/Error' }),
    },
  ];

  const paths = Object.entries(ROUTES).map(([call, [verb, route]]) => {
    const method = methodOf(protos, call);
    const { resolvedRequestType: request, resolvedResponseType: response } = method;
    const operation = {
      operationId: call,
      ...described(method),
      parameters: [...(verb === 'GET' ? queryOf(request) : []), ...optionsOf(call)],
      ...(verb === 'POST' && { requestBody: { required: true, content: json(reference(request)) } }),
      responses: {
        200: {
          description: 'Done.',
          headers: { ...everyReply, ...replyHeaders[call] },
          content: json(reference(response)),
        },
        ...Object.fromEntries(Object.entries({ ...ERRORS, ...OWN_ERRORS[call] }).map(errorOf)),
      },
    };
    return [route, { [verb.toLowerCase()]: operation }];
  });
  return {
    openapi: '3.0.3',
    info: { title: 'Usher', version: VERSION, description: 'A caller shows a client certificate, or else a token.' },
    security: [{}, { token: [] }],
    paths: Object.fromEntries(paths),
    components: { schemas, securitySchemes: { token: { type: 'http', scheme: 'bearer' } } },
  };
}
