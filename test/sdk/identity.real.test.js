import { Agent } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it } from 'vitest';
import { faultyLink } from '../support/network.js';
import { countBy, inTurn, until, writeFiles } from '../support/processes.js';
import { useControlPlane } from '../support/scene.js';
import { startSdkGame } from '../support/sdk-game.js';

/** The name of the GameServer that a caller is given, or else the HTTP status. */
async function whoIs({ rest }, options) {
  const { status, json } = await rest('GET', '/gameserver', undefined, options);
  return json.object_meta?.name ?? status;
}

describe('who is calling the agent', () => {
  const stage = useControlPlane();

  it('is the Pod at the source address, whatever the request says', async () => {
    const scene = await stage.node();
    const [a, b] = [await scene.addGame('a'), await scene.addGame('b')];
    const victim = (await b.stored()).metadata;
    const callers = {
      ownerless: await scene.addPod('web'),
      'owner with a stale uid': await scene.addPod('stale', { owner: { name: 'b', uid: 'earlier' } }),
      'no Pod': { rest: scene.restAt('127.1.255.1', scene.ports.HTTP_PORT) },
      'another node': await scene.addGame('far', { pod: { spec: { nodeName: 'elsewhere' } } }),
    };
    await scene.startAgent();

    const headers = { 'x-forwarded-for': b.ip, forwarded: `for=${b.ip}` };
    expect([await whoIs(a, { headers }), await whoIs(b)]).toEqual(['a', 'b']);
    await a.rest('POST', '/shutdown?name=b', { name: 'b', uid: victim.uid }, { headers });
    expect(await Promise.all(Object.values(callers).map((caller) => whoIs(caller)))).toEqual([403, 404, 401, 401]);
    await Promise.all(Object.values(callers).map(({ rest }) => rest('POST', '/shutdown', {})));
    expect([await a.state(), (await b.stored()).metadata.resourceVersion]).toEqual([
      'Shutdown',
      victim.resourceVersion,
    ]);
  });

  it('is nobody while two Pods show one address, and never passes from the old Pod to the new', async () => {
    const scene = await stage.node();
    const old = await scene.addGame('old');
    await scene.startAgent();
    const kept = { agent: new Agent({ keepAlive: true, maxSockets: 1 }) };
    expect(await whoIs(old, kept)).toBe('old');

    const successor = await scene.addGame('new', { pod: { ip: old.ip } });
    await until('the refusal', async () => (await whoIs(successor)) === 401);
    await scene.setPodStatus('old', { phase: 'Succeeded' });
    expect([await whoIs(successor), await whoIs(old, kept)]).toEqual(['new', 401]);
  });

  it('is not the old Pod even if the watch has gone silent', async () => {
    const scene = await stage.node();
    const old = await scene.addGame('old');
    const link = await faultyLink(stage.cluster.port);
    await scene.startAgent({}, link.port);
    await sleep(500);
    link.silence();
    await scene.deletePod('old');
    expect(await whoIs(await scene.addGame('new', { pod: { ip: old.ip } }))).toBe(401);
  });

  it('waits for the kubelet to report an address, even one that a terminating Pod still shows', async () => {
    const scene = await stage.node();
    const old = await scene.addGame('old');
    await scene.deletePod('old', 600);
    await scene.startAgent();
    expect(await whoIs(old)).toBe('old');

    await scene.addGame('new', { pod: { ip: null } });
    await sleep(300);
    const early = whoIs(old);
    await sleep(1500);
    await scene.setPodStatus('new', { phase: 'Running', podIP: old.ip, podIPs: [{ ip: old.ip }] });
    await scene.deletePod('old');
    expect(await early).toBe('new');
  });

  it('needs a Pod-bound token on the host network, which the relay sends by itself', async () => {
    const scene = await stage.node();
    const { cluster } = stage;
    await cluster.must('POST', `/api/v1/namespaces/${scene.namespace}/serviceaccounts`, { metadata: { name: 'game' } });
    const spec = { serviceAccountName: 'game' };
    const onHost = { pod: { ip: '127.0.0.1', spec: { ...spec, hostNetwork: true } } };
    const [a, b, plain] = [
      await scene.addGame('a', onHost),
      await scene.addGame('b', onHost),
      await scene.addGame('plain', { pod: { spec } }),
    ];
    const tokenOf = ({ name, uid }, more) =>
      cluster.tokenFor(scene.namespace, 'game', {
        boundObjectRef: { apiVersion: 'v1', kind: 'Pod', name, uid },
        ...more,
      });
    const bearing = (token) => ({ headers: { authorization: `Bearer ${token}` } });
    await scene.startAgent();

    const [ofA, ofB] = [await tokenOf(a), await tokenOf(b, { audiences: ['usher.dev/agent'] })];
    expect([await whoIs(a, bearing(ofA)), await whoIs(a, bearing(ofB))]).toEqual(['a', 'b']);
    const forged = [ofB.split('.')[0], ofB.split('.')[1], ofA.split('.')[2]].join('.');
    const bad = [
      undefined,
      'text',
      forged,
      await cluster.tokenFor(scene.namespace, 'game'),
      await tokenOf(a, { audiences: ['vault'] }),
    ];
    expect(
      await Promise.all([...bad.map((token) => whoIs(a, token && bearing(token))), whoIs(plain, bearing(ofA))]),
    ).toEqual(Array(6).fill(401));

    const TOKEN_FILE = `${writeFiles({ token: ofA })}/token`;
    const sdk = await startSdkGame(await scene.startRelay(a.ip, { TOKEN_FILE }));
    expect((await sdk.call('getGameServer')).objectMeta.name).toBe('a');
    expect(await whoIs(await scene.startRelay(a.ip, { TOKEN_FILE }))).toBe('a');
    await scene.deletePod('a');
    await until('the refusal', async () => (await whoIs(b, bearing(ofA))) === 401);
  });

  it('is rate limited, without harm to its own health or to its neighbours', async () => {
    const scene = await stage.node();
    const [noisy, quiet] = [await scene.addGame('noisy'), await scene.addGame('quiet')];
    await scene.startAgent({ CALLS_PER_SECOND: '1', CALLS_BURST: '5' });
    const kept = { agent: new Agent({ keepAlive: true }) };
    const answers = countBy(await inTurn(100, 1, () => whoIs(noisy, kept)));
    expect(answers.noisy).toBeGreaterThanOrEqual(5);
    expect(answers[429]).toBeGreaterThan(50);
    expect([(await noisy.rest('POST', '/health', {}, kept)).status, await whoIs(quiet)]).toEqual([200, 'quiet']);
  });
});
