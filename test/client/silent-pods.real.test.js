// The TypeScript client when a Pod stops answering without closing its connection.
import { describe, expect, it } from 'vitest';
import { clientOf, fakeAllocator, granting } from '../support/fake-allocator.js';
import { faultyLink } from '../support/network.js';
import { until } from '../support/processes.js';
import { settle } from '../support/replica.js';

const request = { namespace: 'default' };
const USHER = { claimsUsher: true };
const DEADLINE = { timeoutMs: 20_000 };
const slowly = (call, reply) => setTimeout(granting('a'), 4000, call, reply);

/** A client whose calls go to `first`, through `link`, until `spare` is set to serve. */
async function firstAndSpare(answer, kind) {
  const [first, spare] = [await fakeAllocator(answer, kind), await fakeAllocator(granting('spare'), kind)];
  spare.setHealth('NOT_SERVING');
  const link = await faultyLink(first.port);
  const client = await clientOf([{ address: `127.0.0.1:${link.port}` }, spare], DEADLINE);
  return { first, spare, link, client };
}

describe('a call to a silent Pod', () => {
  it('outwaits Pods that are all too busy to answer health checks, without using up its attempts', async () => {
    const busy = () => fakeAllocator(slowly, { ...USHER, missesChecks: true });
    const client = await clientOf([await busy(), await busy()], DEADLINE);
    expect(await settle(client.allocate(request))).toMatchObject({ gameServerName: 'a' });
  });

  it('names the Pod that fell silent when it cannot retry', async () => {
    const silent = await fakeAllocator(() => {}, { ...USHER, missesChecks: true });
    expect(await settle((await clientOf([silent], { ...DEADLINE, maxAttempts: 1 })).allocate(request))).toMatchObject({
      code: 'UNAVAILABLE',
      message: `${silent.address}: no answer to a health check within 2 s`,
      outcomeUnknown: true,
    });
  });

  it.each([
    ['Usher', USHER],
    ['Agones', {}],
  ])('goes to another %s Pod, as a first attempt, if it was waiting for a new connection', async (_name, kind) => {
    const { spare, link, client } = await firstAndSpare(granting('first'), kind);
    link.stall();
    link.cut();
    await until('a new dial', () => link.connections > 1);
    const call = settle(client.allocate(request));
    spare.setHealth('SERVING');
    expect(await call).toMatchObject({ gameServerName: 'spare' });
    expect(spare.calls[0].headers).not.toHaveProperty('usher-retry');
  });

  async function callToDrainingPod(answer, kind) {
    const { first, spare, link, client } = await firstAndSpare(answer, kind);
    const call = settle(client.allocate(request));
    await until('the call', () => first.calls.length > 0);
    first.setHealth('NOT_SERVING');
    await until('a new dial', () => link.connections > 1);
    spare.setHealth('SERVING');
    return { call, spare, link };
  }

  it('is retried if the Pod freezes after it has begun to drain', async () => {
    const { call, spare, link } = await callToDrainingPod(() => {}, USHER);
    link.stall();
    expect(await call).toMatchObject({ gameServerName: 'spare' });
    expect(spare.calls[0].headers).toHaveProperty('usher-retry', 'true');
  });

  it('stays with a draining Pod that still answers health checks', async () => {
    const { call } = await callToDrainingPod(slowly, USHER);
    expect(await call).toMatchObject({ gameServerName: 'a' });
  });

  it('stays with Agones, where it cannot be repeated', async () => {
    const { call } = await callToDrainingPod(slowly, { missesChecks: true });
    expect(await call).toMatchObject({ gameServerName: 'a' });
  });
});
