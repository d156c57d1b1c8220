// GameServerAllocations hold the API server's slots while Usher works on them. Everyone here is a ServiceAccount.
import https from 'node:https';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { serversPath } from '../../dist/store/kubernetes/game-server-json.js';
import { allocationObject, backendAccount, createAllocation, startBackend } from '../support/api-service.js';
import { helmOn } from '../support/helm.js';
import { send } from '../support/http.js';
import { countBy, inTurn, times, until } from '../support/processes.js';
import { useOwnControlPlane } from '../support/scene.js';

const BURST = 250;
/** So that the burst is more than a level can borrow, whenever the API server next shares its slots out. */
const HALF_THE_SLOTS = ['--max-requests-inflight=200', '--max-mutating-requests-inflight=100'];
const FLOW_CONTROL = '/apis/flowcontrol.apiserver.k8s.io/v1';
const SIDECAR_ROLE = { rules: [{ apiGroups: ['agones.dev'], resources: ['gameservers'], verbs: ['patch'] }] };
const outcomeOf = ({ status, headers, text }) =>
  status === 201 ? JSON.parse(text).status.state : headers?.['retry-after'] ? 'to be repeated' : `${status} ${text}`;

describe.each([
  ["with the chart's flow control", true],
  ['where the cluster allows no flow control', false],
])('%s', (_name, enabled) => {
  const stage = useOwnControlPlane(undefined, HALF_THE_SLOTS);
  let replica, agent;
  const create = (...args) => createAllocation(stage.cluster, ...args, { agent }).then(outcomeOf);

  beforeAll(async () => {
    const { cluster } = stage;
    const token = await backendAccount(cluster);
    const { name } = JSON.parse(Buffer.from(token.split('.')[1], 'base64url'))['kubernetes.io'].serviceaccount;
    const allocator = { apiService: { enabled: true }, flowControl: { enabled }, serviceAccount: { name } };
    for (const object of await helmOn().objects({ allocator }, '--namespace', 'default')) {
      if (object.apiVersion.startsWith('flowcontrol'))
        await cluster.must('POST', `${FLOW_CONTROL}/${object.kind.toLowerCase()}s`, object);
    }
    replica = await startBackend(cluster, { token });
    agent = new https.Agent({ keepAlive: true, maxFreeSockets: BURST });
    // Handshakes would spread the burst out.
    await inTurn(BURST, BURST, () =>
      send(`https://127.0.0.1:${cluster.port}/livez`, { ca: cluster.pki.ca.cert, agent }),
    );
  });
  afterAll(() => (agent.destroy(), replica.stop()));

  it(enabled ? 'a burst is served whole' : 'a burst destroys nothing, and is served when it is repeated', async () => {
    const { namespace } = await stage.fleet(BURST + 50);
    await until('its watch', async () => (await replica.metric('usher_gameservers', namespace)) === BURST + 50);
    async function repeated() {
      for (let repeats = 0; ; repeats++, await sleep(1000)) {
        const outcome = await create(namespace, allocationObject({}));
        if (enabled || outcome !== 'to be repeated' || repeats === 30) return outcome;
      }
    }
    expect(countBy(await Promise.all(times(BURST, repeated)))).toEqual({ Allocated: BURST });
    expect(countBy(await stage.cluster.servers(namespace), ({ status }) => status.state)).toEqual({
      Allocated: BURST,
      Ready: 50,
    });
  });

  it('calls that wait leave room for other calls and for sidecars', async () => {
    const { cluster } = stage;
    const { namespace, request } = await stage.fleet(3);
    const headers = {
      authorization: `Bearer ${await cluster.account(SIDECAR_ROLE)}`,
      'content-type': 'application/merge-patch+json',
    };
    const soldOut = { selectors: [{ matchLabels: { 'agones.dev/fleet': 'late' } }] };
    const ended = [];
    const waiters = times(BURST, () =>
      create(namespace, allocationObject(soldOut, { annotations: { 'usher.dev/wait': '55s' } })).then((outcome) =>
        ended.push(outcome),
      ),
    );
    await until('all but 16 to be sent away', () => ended.length === BURST - 16);

    const url = `https://127.0.0.1:${cluster.port}${serversPath(namespace, 'gs-2')}`;
    const body = { metadata: { labels: { heard: 'true' } } };
    expect([
      (await send(url, { method: 'PATCH', body, headers, ca: cluster.pki.ca.cert })).status,
      (await replica.grpc(request)).code,
      await create(namespace, allocationObject({}, { annotations: { 'usher.dev/wait': '55s' } })),
      ended.length,
    ]).toEqual([200, 0, 'Allocated', BURST - 16]);
    await inTurn(16, 4, (index) =>
      cluster.addServer({ name: `late-${index}`, namespace, labels: soldOut.selectors[0].matchLabels }),
    );
    await Promise.all(waiters);
    expect(countBy(ended)).toEqual({ 'to be repeated': BURST - 16, Allocated: 16 });
  });
});
