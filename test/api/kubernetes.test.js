import { afterAll, beforeAll, expect, it } from 'vitest';
import { startUsher } from '../../dist/testing/index.js';
import { allocationsPath } from '../support/api-service.js';
import { send } from '../support/http.js';

let usher;
beforeAll(async () => (usher = await startUsher()));
afterAll(() => usher.stop());

const create = () => send(`http://${usher.address}${allocationsPath('default')}`, { body: {} });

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
