// clients/openapi.yaml against a running server.
import fs from 'node:fs';
import path from 'node:path';
import { Validator } from '@seriousme/openapi-schema-validator';
import Ajv from 'ajv';
import { beforeAll, expect, it } from 'vitest';
import { parse } from 'yaml';
import { send } from '../support/http.js';
import { ROOT } from '../support/processes.js';
import { startDev } from '../support/replica.js';

const spec = parse(fs.readFileSync(path.join(ROOT, 'clients/openapi.yaml'), 'utf8'));
const operations = Object.entries(spec.paths).flatMap(([route, verbs]) =>
  Object.entries(verbs).map(([verb, operation]) => ({ route, method: verb.toUpperCase(), ...operation })),
);
// A field that the file lacks must fail the test, though clients should put up with new ones.
const closed = Object.entries(spec.components.schemas).map(([name, schema]) => [
  name,
  { ...schema, additionalProperties: false },
]);
const ajv = new Ajv({ strict: false, validateFormats: false });

function check(content, value) {
  const schema = JSON.stringify({
    ...content['application/json'].schema,
    components: { schemas: Object.fromEntries(closed) },
  });
  ajv.validate(JSON.parse(schema), value);
  expect(ajv.errors).toBeNull();
}

let dev;
const called = new Set();
beforeAll(async () => (dev = await startDev()));

/** Sends only what the file allows, and takes only a reply that it describes. */
async function call(name, fields, headers = {}) {
  const { route, method, parameters, requestBody, responses } = operations.find(
    ({ operationId }) => operationId === name,
  );
  const given = [...Object.keys(headers), ...(requestBody ? [] : Object.keys(fields))];
  expect(parameters.map((each) => each.name)).toEqual(expect.arrayContaining(given));
  if (requestBody) check(requestBody.content, fields);
  const url = `https://${dev.address}${route}${requestBody ? '' : `?${new URLSearchParams(fields)}`}`;
  const reply = await send(url, { ...dev.tls, method, headers, ...(requestBody && { body: fields }) });
  const response = responses[reply.status];
  check(response.content, reply.json);
  const own = Object.keys(reply.headers).filter((each) => each.startsWith('usher-') && each !== 'usher-cluster-id');
  if (reply.status === 200) expect(Object.keys(response.headers)).toEqual(expect.arrayContaining(own));
  called.add(name);
  return reply;
}

it('is valid OpenAPI', async () => {
  expect(await new Validator().validate(structuredClone(spec))).toEqual({ valid: true });
});

it('describes every call of a match, and its errors', async () => {
  const namespace = 'default';
  const request = {
    namespace,
    counters: { players: { action: 'Increment', amount: '1' } },
    lists: { names: { addValues: ['ann'] } },
  };
  const keyed = { 'idempotency-key': 'm', 'usher-confirm-within': '1m' };
  const { gameServerName } = (await call('Allocate', request, keyed)).json;
  const [grant, none] = [
    { namespace, idempotencyKey: 'm', gameServerName },
    { namespace, gameServerSelectors: [{ matchLabels: { a: 'b' } }] },
  ];
  const statuses = [];
  for (const args of [
    ['Allocate', request, keyed],
    ['DryRun', request],
    ['DryRun', none],
    ['ListServers', { namespace, pageSize: 2 }],
    ['ListServers', { namespace, gameServerName }],
    ['GetCapacity', {}],
    ['GetGrant', { ...grant, peek: true, 'multiClusterSetting.enabled': false }],
    ['Confirm', grant],
    ['Close', { namespace, gameServerName }],
    ['Release', grant],
    ['GetGrant', grant],
    ['Allocate', none],
    ['Allocate', { namespace: '-' }],
  ])
    statuses.push((await call(...args)).status);
  expect([statuses, called.size]).toEqual([[...Array(10).fill(200), 404, 429, 400], operations.length]);
});

it('names only headers that the server knows', async () => {
  for (const { operationId, parameters } of operations.filter((each) =>
    ['Allocate', 'DryRun'].includes(each.operationId),
  )) {
    for (const { name } of parameters) {
      const { json } = await call(
        operationId,
        { namespace: 'default', gameServerSelectors: [{ matchLabels: { a: 'b' } }] },
        { [name]: '?' },
      );
      expect(json.message ?? '', name).not.toMatch(/unknown|did you mean/i);
    }
  }
  expect((await dev.rest({ namespace: 'default' }, { 'usher-wiat': '?' })).text).toMatch(/unknown|did you mean/i);
});
