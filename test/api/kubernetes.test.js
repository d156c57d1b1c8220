import { afterAll, beforeAll, expect, it } from 'vitest';
import { startUsher } from '../../dist/testing/index.js';
import { allocationsPath } from '../support/api-service.js';
import { send } from '../support/http.js';

let usher;
beforeAll(async () => {
  usher = await startUsher();
  usher.addServers(3);
});
afterAll(() => usher.stop());

const create = (body = {}, query = '') =>
  send(`http://${usher.address}${allocationsPath('default')}${query}`, { body });
const dryRun = (body) => create(body, '?dryRun=All');

it('sends Retry-After only for a call that did not run', async () => {
  usher.failNext();
  const notRun = await create();
  expect([notRun.status, notRun.headers['retry-after'], notRun.json.reason]).toEqual([503, '1', 'ServiceUnavailable']);
  usher.loseNextReply();
  const inDoubt = await create();
  expect([inDoubt.status, inDoubt.headers['retry-after'], inDoubt.json.details]).toEqual([503, undefined, undefined]);
});

it('gives lost races as a state', async () => {
  usher.failNext({ code: 'ABORTED' });
  const { status, json } = await create();
  expect([status, json.kind, json.status.state]).toEqual([201, 'GameServerAllocation', 'Contention']);
});

it.each([
  [{ namespace: 'default' }, 'namespace'],
  [{ metadata: { creation_timestamp: null } }, 'metadata.creation_timestamp'],
  [{ spec: { selectors: [{ match_labels: null }] } }, 'spec.selectors[0].match_labels'],
  [{ spec: { selector: [] } }, 'spec.selector'],
])('ignores the field in %j, which cannot change the result, and warns', async (body, field) => {
  const { json, headers } = await dryRun(body);
  expect([json.status.state, headers.warning]).toEqual(['Allocated', `299 - "ignored unknown fields: \\"${field}\\""`]);
});

it("keeps a caller's text within the Warning", async () => {
  const names = ['a"\r\nb: c', 'é😀', ...Array.from({ length: 5000 }, (_, index) => `${index}`.repeat(50))];
  const { status, headers } = await dryRun(Object.fromEntries(names.map((name) => [`_${name}`, 1])));
  expect([status, headers.b]).toEqual([201, undefined]);
  expect(headers.warning).toMatch(/^299 - "(?:[ !#-[\]-~]|\\["\\]){1,1000}"$/);
});

it('words a refusal as Kubernetes does', async () => {
  const { json } = await create({ metadata: { name: 'mine' }, spec: { selectors: [{ matchLabel: { a: 'b' } }] } });
  expect(json.message).toMatch(/^GameServerAllocation.allocation.agones.dev "mine" is invalid: spec.selectors\[0\]/);
});

it('replies with every field of the spec that Agones always sends', async () => {
  const always = { scheduling: 'Packed', metadata: {}, multiClusterSetting: { policySelector: {} } };
  const ready = { gameServerState: 'Ready' };
  expect((await dryRun({})).json.spec).toEqual({ ...always, required: ready, selectors: [ready] });

  const selectors = [{ counters: { rooms: { minCount: 1 } }, lists: { players: {} } }];
  const room = { minAvailable: 0, maxAvailable: 0 };
  const counters = { rooms: { minCount: 1, maxCount: 0, ...room } };
  expect((await dryRun({ spec: { selectors } })).json.spec).toEqual({
    ...always,
    required: {},
    selectors: [{ ...ready, counters, lists: { players: { containsValue: '', ...room } } }],
  });
});

it('answers a dry run with multiClusterSetting from this cluster, and says so', async () => {
  const { json, headers } = await dryRun({ spec: { multiClusterSetting: { enabled: true } } });
  expect([json.status.state, headers.warning]).toEqual(['Allocated', expect.stringContaining('does not follow')]);
});

it('has a version, which dynamic clients ask for first', async () => {
  expect((await send(`http://${usher.address}/version`)).json).toMatchObject({ major: '1' });
});
