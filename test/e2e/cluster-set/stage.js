// Two clusters as local-node/cluster-set.sh starts them, and grpc-go matchmakers in their Pods.
import fs from 'node:fs';
import path from 'node:path';
import { encodeRequest } from '../../../dist/remote/codec/encode-request.js';
import { allocationService, usherService } from '../../../dist/remote/codec/wire.js';
import { OWNER } from '../../support/fleet.js';
import { ROOT, succeed, times } from '../../support/processes.js';
import { eventually, flags, isReady } from '../support/cluster.js';
import { RESTRICTED, variables } from '../support/programs.js';

const SERVICE_CONFIG = fs.readFileSync(path.join(ROOT, 'examples/stock-grpc-go/keyed-service-config.json'), 'utf8');

export const setLink = (isUp) => succeed('sysctl', [`net.ipv4.ip_forward=${Number(isUp)}`]);

export function clusterNamed(name) {
  const kubectl = (args, options) => succeed('kubectl', ['--context', name, ...args], options);
  const create = (namespace, items) =>
    kubectl(['create', '--validate=false', '-n', namespace, '-f', '-'], {
      input: JSON.stringify({ apiVersion: 'v1', kind: 'List', items }),
    });
  const get = async (...args) => JSON.parse(await kubectl(['get', ...args, '--output=json']));
  return {
    name,
    kubectl,
    get,
    rollout: (...args) => kubectl(['rollout', ...args, '-n', 'usher', 'deployment/usher-allocator']),
    /** Ready servers without Pods. */
    addServers: (count) =>
      create(
        'default',
        times(count, (index) => ({
          apiVersion: 'agones.dev/v1',
          kind: 'GameServer',
          metadata: { name: `${name}-${index}`, ownerReferences: [OWNER] },
          spec: { template: { spec: { containers: [{ name: 'game', image: 'example.com/game:1' }] } } },
          status: { state: 'Ready', address: '203.0.113.7', ports: [{ name: 'default', port: 7654 }] },
        })),
      ),
    allocated: async () =>
      (await get('gameservers', '-n', 'default')).items.flatMap(({ metadata, status }) =>
        status.state === 'Allocated' ? metadata.name : [],
      ),
    /** Resolves to a function that makes one call from the Pod. */
    async startMatchmaker(pod, host) {
      const container = {
        name: 'matchmaker',
        image: flags.goImage,
        env: variables({ ADDRESS: `${host}:8443`, SERVICE_CONFIG }),
        volumeMounts: [{ name: 'tls', mountPath: '/tls' }],
        resources: { requests: { cpu: '100m' } },
        readinessProbe: { httpGet: { port: 8000 }, periodSeconds: 2 },
        securityContext: RESTRICTED,
      };
      const volumes = [{ name: 'tls', secret: { secretName: 'usher-allocator-client' } }];
      const spec = { containers: [container], volumes };
      await create('usher', [{ apiVersion: 'v1', kind: 'Pod', metadata: { name: pod }, spec }]);
      const { status } = await eventually(pod, () => get('-n', 'usher', 'pod', pod).then((it) => isReady(it) && it));
      return callThrough.bind(null, status.podIP);
    },
  };
}

/** Resolves to the name of the key's server, and rejects with the call's status. */
async function callThrough(ip, name, idempotencyKey) {
  const isAllocate = name === 'Allocate';
  const method = isAllocate ? allocationService().Allocate : usherService()[name];
  const request = isAllocate ? encodeRequest({ namespace: 'default' }) : { namespace: 'default', idempotencyKey };
  const headers = new URLSearchParams(isAllocate ? { 'idempotency-key': idempotencyKey } : {});
  const body = method.requestSerialize(request);
  const response = await fetch(`http://${ip}:8000${method.path}?${headers}`, { method: 'POST', body });
  if (!response.ok) throw new Error((await response.text()).trim());
  const reply = method.responseDeserialize(Buffer.from(await response.arrayBuffer()));
  return (reply.allocation ?? reply).gameServerName;
}
