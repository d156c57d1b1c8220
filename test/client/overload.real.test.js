import { describe, expect, it } from 'vitest';
import { clientOf, fakeAllocator, granting, overloaded } from '../support/fake-allocator.js';
import { countBy, inTurn, until } from '../support/processes.js';
import { codeOf, settle } from '../support/replica.js';

const request = { namespace: 'default' };

async function callPods(...answers) {
  const pods = await Promise.all(answers.map((answer) => fakeAllocator(answer, { claimsUsher: true })));
  const client = await clientOf(pods);
  await until('every Pod', () => client.silentAddresses.length === 0);
  const outcomes = await inTurn(300, 1, () => settle(client.allocate(request)));
  return { outcomes, attempts: pods.flatMap(({ calls }) => calls).length };
}

describe('the client, when Pods refuse for overload', () => {
  it('adds next to no load if all do, and says when to try again', async () => {
    const { outcomes, attempts } = await callPods(overloaded, overloaded, overloaded);
    expect(attempts).toBeLessThanOrEqual(306);
    expect(countBy(outcomes, (each) => [each.code, each.retryAfterMs, each.outcomeUnknown])).toEqual({
      'UNAVAILABLE,1000,false': 300,
    });
  });

  it('takes every call to another Pod if only one does', async () => {
    const { outcomes } = await callPods(overloaded, granting('a'), granting('b'));
    expect(countBy(outcomes, codeOf)).toEqual({ OK: 300 });
  });
});
