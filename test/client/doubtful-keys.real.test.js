// Keys that two clusters hold, or that a cluster which cannot be asked may hold.
import { startUsher } from 'usher-allocator/testing';
import { describe, expect, it, onTestFinished } from 'vitest';
import { startDns } from '../support/network.js';
import { freePort } from '../support/processes.js';
import { codeOf, settle } from '../support/replica.js';

const request = { namespace: 'default' };
const named = { ...request, idempotencyKey: 'match' };
const terms = { idempotencyKey: 'match', confirmWithinMs: 60_000 };

async function cluster(clusterName, serverName = clusterName) {
  const usher = await startUsher({ clusterName });
  onTestFinished(usher.stop);
  usher.addServer({ name: serverName });
  return usher;
}

describe('a call that was given up, and that its cluster grants after the one that was answered', () => {
  async function twoHolders(serverName) {
    const [eu, us] = [await cluster('eu', serverName), await cluster('us', serverName)];
    const [own, other] = [0, 1].map(() => us.connect({ address: [eu.address, us.address] }));
    await own.allocate(request, { ...terms, clusters: ['eu'] });
    await us.client.allocate(request, terms);
    const states = () => Promise.all([eu, us].map(async ({ client }) => (await client.getGrant(named)).state));
    return { eu, own, other, states };
  }

  it('is not taken for that one by the client that made it, even if the servers have one name', async () => {
    const { own, states } = await twoHolders('twin');
    expect((await own.confirm(named)).allocation.cluster).toBe('eu');
    expect([(await own.getGrant(named)).allocation.cluster, await states()]).toEqual(['eu', ['CONFIRMED', 'PENDING']]);
  });

  it('is not released with it, by a name that both servers have', async () => {
    const { other, states } = await twoHolders('twin');
    expect(codeOf(await settle(other.release({ ...named, gameServerName: 'twin' })))).toBe('UNAVAILABLE');
    expect(await states()).toEqual(['PENDING', 'PENDING']);
  });

  it('is not confirmed while the answered one cannot be reached', async () => {
    const { eu, own, other } = await twoHolders();
    await eu.stop();
    const calls = [own.confirm(named), other.confirm({ ...named, gameServerName: 'eu' })];
    expect((await Promise.all(calls.map(settle))).map(codeOf)).toEqual(['UNAVAILABLE', 'UNAVAILABLE']);
  });

  it('is passed over by another client for the earlier one, and released with it', async () => {
    const { other, states } = await twoHolders();
    for (const method of ['getGrant', 'confirm']) expect((await other[method](named)).allocation.cluster).toBe('eu');
    expect(await states()).toEqual(['CONFIRMED', 'PENDING']);
    await other.release(named);
    expect(await other.hasGrant(named)).toBe(false);
  });
});

describe('an address that has never answered', () => {
  it.each([1, 2])('may hold a key that is in none of the %i clusters that have', async (count) => {
    const clusters = await Promise.all(['eu', 'us'].slice(0, count).map((name) => cluster(name)));
    const silent = `127.0.0.1:${await freePort()}`;
    const client = clusters[0].connect({ address: [...clusters.map(({ address }) => address), silent] });
    const answers = await Promise.all(['getGrant', 'confirm', 'release'].map((call) => settle(client[call](named))));
    expect(answers).toMatchObject(
      answers.map(() => ({ code: 'UNAVAILABLE', message: expect.stringContaining(silent) })),
    );
    expect(client.silentAddresses).toEqual([{ address: silent, cause: expect.stringContaining('ECONNREFUSED') }]);
    await client.allocate(request, terms);
    expect((await client.release(named)).outcome).toBe('SHUT_DOWN');
  });

  it('is not counted if only its IP family is out of reach, as with "localhost"', async () => {
    const usher = await cluster('eu');
    const dns = await startDns('usher.test', ['127.0.0.1', '::1']);
    const client = usher.connect({
      address: usher.address.replace('127.0.0.1', 'usher.test'),
      dnsServers: [dns.address],
    });
    expect([(await client.release({ ...named, gameServerName: 'eu' })).outcome, client.silentAddresses]).toEqual([
      'NOT_FOUND',
      [],
    ]);
  });
});
