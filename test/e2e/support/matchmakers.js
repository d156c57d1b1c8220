// Matchmaker Pods that take seats through the headless name, and the lobbies that count them.
import fs from 'node:fs';
import path from 'node:path';
import { encodeRequest } from '../../../dist/remote/codec/encode-request.js';
import { allocationService } from '../../../dist/remote/codec/wire.js';
import { ROOT, times } from '../../support/processes.js';
import { apply, eventually, flags, kubectl, list, tryKubectl } from './cluster.js';
import { programContainer, programMap, programVolume, RESTRICTED, variables } from './programs.js';

const DOCUMENTED = JSON.parse(fs.readFileSync(path.join(ROOT, 'clients/service-config.json'), 'utf8'));
/** Without waitForReady, a moment with no usable Pod shows as a failure, and not just as a slow call. */
const IMPATIENT = {
  ...DOCUMENTED,
  methodConfig: DOCUMENTED.methodConfig.map((each) => ({ ...each, waitForReady: false })),
};
const GO_CONFIGS = { go: DOCUMENTED, 'go-impatient': IMPATIENT };
const CLIENTS = ['typescript', ...Object.keys(GO_CONFIGS)];
/** One for each Pod of the largest rollout, so that a replica whose writes keep conflicting can move to another. */
const LOBBIES = 20;

export const hostIn = (namespace) => `usher-allocator.${namespace}.svc.cluster.local`;

/** Servers without Pods, with a counter for each client. The annotation keeps the Agones controller from making one. */
export function addLobbies(namespace, count = LOBBIES) {
  const counters = Object.fromEntries(CLIENTS.map((name) => [name, { count: 0, capacity: 1_000_000 }]));
  const lobby = (index) => ({
    apiVersion: 'agones.dev/v1',
    kind: 'GameServer',
    metadata: { name: `lobby-${index}`, annotations: { 'agones.dev/dev-address': '203.0.113.7' } },
    spec: {
      ports: [{ name: 'default', portPolicy: 'Static', containerPort: 7654, hostPort: 7654 }],
      counters,
      template: { spec: { containers: [{ name: 'game', image: 'example.com/game:1' }] } },
    },
    status: { state: 'Ready', address: '203.0.113.7', ports: [{ name: 'default', port: 7654 }], counters },
  });
  return apply(namespace, ...times(count, lobby));
}

export const seatsTaken = async (namespace, client) =>
  (await list(namespace, 'gameservers')).reduce((sum, { status }) => sum + status.counters[client].count, 0);

function containerFor(client, namespace) {
  const request = {
    namespace,
    gameServerSelectors: [{ gameServerState: 'ALLOCATED' }, {}],
    counters: { [client]: { action: 'Increment', amount: 1 } },
  };
  const ADDRESS = `${hostIn(namespace)}:8443`;
  if (client === 'typescript') return programContainer('matchmaker', { ADDRESS, REQUEST: JSON.stringify(request) });
  const REQUEST = allocationService().Allocate.requestSerialize(encodeRequest(request)).toString('base64');
  const env = variables({ ADDRESS, REQUEST, SERVICE_CONFIG: JSON.stringify(GO_CONFIGS[client]) });
  return { name: 'matchmaker', image: flags.goImage, env, volumeMounts: [], securityContext: RESTRICTED };
}

/** `tally` resolves to the calls so far, as `{ ok, errors, slowestMs }`. `finish` stops the calls first. `tag` picks another release's client. */
export async function startMatchmaker(namespace, client, secretName = 'usher-allocator-client', tag = undefined) {
  const { volumeMounts, ...container } = containerFor(client, namespace);
  const pod = `matchmaker-${client}`;
  await apply(namespace, programMap('matchmaker'), {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name: pod },
    spec: {
      restartPolicy: 'Never',
      terminationGracePeriodSeconds: 1,
      volumes: [programVolume('matchmaker'), { name: 'tls', secret: { secretName } }],
      containers: [
        {
          ...container,
          ...(tag && { image: `${flags.registry}/usher:${tag}` }),
          volumeMounts: [...volumeMounts, { name: 'tls', mountPath: '/tls' }],
          // Without a request it would starve, and report failures of its own making.
          resources: { requests: { cpu: '30m' } },
        },
      ],
    },
  });
  const route = (name) => ['get', '--raw', `/api/v1/namespaces/${namespace}/pods/${pod}:8000/proxy/${name}`];
  const ask = async (name) => JSON.parse(await kubectl(...route(name)));
  await eventually(`${pod} to answer`, async () => (await tryKubectl(...route('tally'))).code === 0);
  const tally = () => ask('tally');
  return {
    client,
    pod,
    tally,
    finish: () => ask('finish'),
    async makesMoreCalls(count = 10) {
      const callsOf = ({ ok, errors }) => Object.values(errors).reduce((sum, each) => sum + each, ok);
      const before = callsOf(await tally());
      await eventually(`calls by ${pod}`, async () => callsOf(await tally()) >= before + count);
    },
  };
}

export const startEveryMatchmaker = (namespace) =>
  Promise.all((flags.goImage ? CLIENTS : ['typescript']).map((client) => startMatchmaker(namespace, client)));
