// The client marks first attempts, and leaves no server behind when it loses an answer.
import { startUsher } from 'usher-allocator/testing';
import { describe, expect, it, onTestFinished } from 'vitest';
import { clientOf, fakeAllocator, granting, refusing } from '../support/fake-allocator.js';
import { faultyLink } from '../support/network.js';
import { until } from '../support/processes.js';
import { codeOf, settle } from '../support/replica.js';

const request = { namespace: 'default' };

describe('the mark on a first call', () => {
  async function headersSent(options, ...answers) {
    const server = await fakeAllocator((...args) => (answers.shift() ?? granting('a'))(...args), { claimsUsher: true });
    const client = await clientOf([server]);
    await settle(client.allocate(request, options));
    return server.calls.map(({ headers }) => headers);
  }

  it.each([
    [{}, 'true'],
    [{ isFirst: false }, undefined],
    [{ idempotencyKey: 'match' }, undefined],
    [{ idempotencyKey: 'match', isFirst: true }, 'true'],
    [{ idempotencyKey: 'match', isFirst: true, isRetry: true }, undefined],
  ])('with the options %j is %s', async (options, mark) => {
    expect((await headersSent(options)).map((headers) => headers['usher-first'])).toEqual([mark]);
  });

  it('is on one attempt only, which has an id to itself', async () => {
    const sent = await headersSent({}, refusing(14), refusing(14));
    const ids = sent.map((headers) => headers['usher-call-id']);
    expect(sent.map((headers) => headers['usher-first'])).toEqual(['true', undefined, undefined]);
    expect(ids.map((id) => ids.indexOf(id))).toEqual([0, 1, 1]);
  });

  it("ends the retries of a call that has its caller's id", async () => {
    expect(await headersSent({ callId: 'mine', isFirst: true }, refusing(14))).toHaveLength(1);
  });
});

describe('a call whose reply does not arrive', () => {
  /** Resolves once the call has its server, and the reply is being held up. */
  async function granted(options, clientOptions) {
    const usher = await startUsher();
    onTestFinished(usher.stop);
    usher.addServers(3);
    const link = await faultyLink(Number(usher.address.split(':')[1]));
    const client = usher.connect({ address: `127.0.0.1:${link.port}`, ...clientOptions });
    await client.capacity();
    link.holdReplies();
    const outcome = settle(client.allocate(request, options));
    const allocated = () => usher.servers().filter(({ state }) => state === 'Allocated');
    await until('the grant', () => allocated().length === 1);
    return { client, link, outcome, allocated };
  }

  it.each([
    ['a key of its own', {}, {}],
    ["the caller's key, and no retries", { idempotencyKey: 'match' }, { maxAttempts: 1 }],
  ])('is withdrawn after its timeout, with %s', async (_name, options, clientOptions) => {
    const { link, outcome, allocated } = await granted({ ...options, timeoutMs: 800 }, clientOptions);
    expect(await outcome).toMatchObject({ code: 'DEADLINE_EXCEEDED', outcomeUnknown: true });
    link.resume();
    await expect.poll(allocated, { timeout: 15_000 }).toEqual([]);
  });

  it.each(['before', 'after'])('is withdrawn by the end of a close() that comes %s its abort', async (order) => {
    const controller = new AbortController();
    const { client, link, outcome, allocated } = await granted({ signal: controller.signal });
    if (order === 'before') client.close();
    controller.abort();
    expect(codeOf(await outcome)).toBe('CANCELLED');
    link.resume();
    await client.close();
    expect([allocated(), codeOf(await settle(client.allocate(request)))]).toEqual([[], 'CANCELLED']);
  });

  it('keeps the server that its retry was answered with', async () => {
    const { client, link, outcome, allocated } = await granted();
    link.cut();
    link.resume();
    const { gameServerName, isRepeat } = await outcome;
    await client.close();
    expect([allocated().map(({ name }) => name), isRepeat]).toEqual([[gameServerName], true]);
  });

  it('does not keep close() waiting for a cluster that has gone', async () => {
    const { client, link, outcome, allocated } = await granted({ timeoutMs: 800 });
    await outcome;
    link.close();
    await client.close();
    expect(allocated()).toHaveLength(1);
  });
});
