// A kubelet for Pods that are processes here. The real API server passes port-forwards and reads of logs on to it.
import { once } from 'node:events';
import https from 'node:https';
import net from 'node:net';
import { WebSocketServer } from 'ws';

const [DATA, ERRORS] = [0, 1];

export async function startKubelet(cluster, name = 'node') {
  /** By name. Each has `ports`, from the container's to this machine's, and `log`. */
  const pods = new Map();
  const podAt = (url) => pods.get(url.split('?')[0].split('/')[3]);
  const server = https.createServer(cluster.pki.server, (request, response) => response.end(podAt(request.url).log()));
  new WebSocketServer({ server }).on('connection', (link, { url }) => {
    const port = Number(new URLSearchParams(url.split('?')[1]).get('port'));
    for (const channel of [DATA, ERRORS]) link.send(Buffer.of(channel, port & 255, port >> 8));
    const socket = net.connect(podAt(url).ports[port], '127.0.0.1');
    socket.on('data', (chunk) => link.send(Buffer.concat([Buffer.of(DATA), chunk])));
    socket.on('error', () => {}).on('close', () => link.close());
    link.on('message', (message) => socket.write(message.subarray(1))).on('close', () => socket.destroy());
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const status = {
    addresses: [{ type: 'InternalIP', address: '127.0.0.1' }],
    daemonEndpoints: { kubeletEndpoint: { Port: server.address().port } },
  };
  await cluster.must('POST', '/api/v1/nodes', { metadata: { name }, status });

  return {
    async addPod({ metadata: { namespace, name: owner }, spec: { template } }, running) {
      const [path, podName] = [`/api/v1/namespaces/${namespace}/pods`, `${owner}-1-a`];
      const ownerReferences = [{ apiVersion: 'apps/v1', kind: 'ReplicaSet', name: `${owner}-1`, uid: 'none' }];
      pods.set(podName, running);
      await cluster.must('POST', path, {
        metadata: { ...template.metadata, name: podName, ownerReferences },
        spec: { ...template.spec, nodeName: name },
      });
      await cluster.must('PATCH', `${path}/${podName}/status`, {
        status: { phase: 'Running', conditions: [{ type: 'Ready', status: 'True' }] },
      });
      return `${path}/${podName}`;
    },
    stop: () => server.close().closeAllConnections(),
  };
}
