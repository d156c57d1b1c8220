// What the agent needs of an API server, for Windows, which kube-apiserver does not run on.
import { once } from 'node:events';
import http from 'node:http';
import { text } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import { serverObject } from '../support/fleet.js';
import { NODE_ADDRESSES } from '../support/node-scene.js';
import { writeFiles } from '../support/processes.js';

const WATCH_LAG_MS = 50;
const isObject = (value) => value?.constructor === Object;

function merged(stored, patch) {
  if (!isObject(patch)) return patch ?? undefined;
  const changes = Object.entries(patch).map(([name, value]) => [name, merged(stored?.[name], value)]);
  return { ...stored, ...Object.fromEntries(changes) };
}

/** One Node with one game, whose Pod has `ip`. */
export async function standInCluster(nodeName, ip) {
  const stamp = (object, uid) =>
    merged(object, { metadata: { uid, resourceVersion: '1', creationTimestamp: new Date().toISOString() } });
  const ownerReferences = [
    { apiVersion: 'agones.dev/v1', kind: 'GameServer', name: 'a', uid: 'server', controller: true },
  ];
  const objects = {
    nodes: stamp({ metadata: { name: nodeName }, status: { addresses: NODE_ADDRESSES } }, 'node'),
    gameservers: stamp(
      serverObject({
        name: 'a',
        namespace: 'default',
        node: nodeName,
        state: 'Scheduled',
        spec: { health: { disabled: true } },
      }),
      'server',
    ),
    pods: stamp(
      {
        metadata: { name: 'a', namespace: 'default', ownerReferences },
        spec: { nodeName, containers: [{ name: 'game' }] },
        status: { phase: 'Running', podIP: ip, podIPs: [{ ip }] },
      },
      'pod',
    ),
  };
  const watches = [];
  const server = http.createServer(async (request, response) => {
    const [, resource, name] = /\/(nodes|pods|gameservers)(?:\/([^?]+))?/.exec(request.url);
    const { resourceVersion } = objects.gameservers.metadata;
    if (request.url.includes('watch=true'))
      return void watches.push({ resource, response: (response.flushHeaders(), response) });
    if (request.method === 'PATCH') {
      const patch = JSON.parse(await text(request));
      if (patch.metadata.resourceVersion !== objects.gameservers.metadata.resourceVersion)
        return void response.writeHead(409).end('{}');
      objects.gameservers = merged(merged(objects.gameservers, patch), {
        metadata: { resourceVersion: `${Number(resourceVersion) + 1}` },
      });
      const event = `${JSON.stringify({ type: 'MODIFIED', object: objects.gameservers })}\n`;
      for (const each of watches)
        if (each.resource === resource) setTimeout(() => each.response.write(event), WATCH_LAG_MS);
    }
    response.end(
      JSON.stringify(name ? objects[resource] : { metadata: { resourceVersion }, items: [objects[resource]] }),
    );
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const config = {
    'current-context': 'c',
    clusters: [{ name: 'c', cluster: { server: `http://127.0.0.1:${server.address().port}` } }],
    contexts: [{ name: 'c', context: { cluster: 'c' } }],
  };
  return {
    env: { KUBECONFIG: `${writeFiles({ config: JSON.stringify(config) })}/config` },
    nodeName,
    ip,
    state: async () => objects.gameservers.status.state,
  };
}
