// An API server on loopback that has one allocator Pod and nothing else, and notes who each request says it is from.
import { once } from 'node:events';
import http from 'node:http';
import http2 from 'node:http2';
import net from 'node:net';
import { onTestFinished } from 'vitest';
import { WebSocketServer } from 'ws';

const POD = {
  metadata: { namespace: 'usher', name: 'allocator' },
  spec: {
    containers: [
      {
        name: 'allocator',
        args: ['serve'],
        ports: [{ name: 'grpc', containerPort: 8443 }],
        env: [{ name: 'DISABLE_TLS', value: 'true' }],
      },
    ],
  },
  status: { phase: 'Running' },
};

/** Header lines are kept apart, because the API server reads "a, b" as one name. */
function senderOf({ rawHeaders, socket }) {
  const sender = {};
  for (let index = 0; index < rawHeaders.length; index += 2) {
    const name = rawHeaders[index].toLowerCase();
    const value = Buffer.from(rawHeaders[index + 1], 'latin1').toString();
    if (/^(authorization|impersonate-)/.test(name)) (sender[name] ??= []).push(value);
  }
  const certificate = socket.getPeerCertificate?.().subject?.CN;
  return { ...sender, ...(certificate && { certificate }), ...(socket.servername && { sni: socket.servername }) };
}

async function listen(server) {
  const sockets = new Set();
  server.on('connection', (socket) => sockets.add(socket.on('error', () => {})));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => (server.close(), sockets.forEach((socket) => socket.destroy())));
  return server.address().port;
}

/** Plain HTTP without `tls`. A forwarded port leads to `podPort`, or echoes. Set `accepts` to refuse senders. */
export async function standInApi({ tls, podPort } = {}) {
  const api = { requests: [], accepts: () => true };
  const admit = (request) => {
    const sender = senderOf(request);
    api.requests.push({ url: request.url, sender });
    return api.accepts(sender, request.url);
  };
  const serve = (request, response) => {
    response.writeHead(admit(request) ? 200 : 401, { 'content-type': 'application/json' });
    const items = request.url.includes('component%3Dallocator') ? [POD] : [];
    if (request.url.includes('watch=true') && response.statusCode === 200) response.write('');
    else response.end(JSON.stringify({ metadata: { resourceVersion: '1' }, items }));
  };
  const secure = { ...tls, allowHTTP1: true, requestCert: true, rejectUnauthorized: false };
  const server = tls ? http2.createSecureServer(secure, serve) : http.createServer(serve);
  server.on('upgrade', (request, socket, head) => {
    if (!admit(request)) return socket.end('HTTP/1.1 401 Unauthorized\r\ncontent-length: 0\r\n\r\n');
    new WebSocketServer({ noServer: true }).handleUpgrade(request, socket, head, (link) => {
      const reply = (bytes) => link.send(Buffer.concat([Buffer.of(0), bytes]));
      const pod = podPort && net.connect(podPort, '127.0.0.1').on('data', reply);
      for (const channel of [0, 1]) link.send(Buffer.of(channel, 0xfb, 0x20));
      link.on('message', (message) => (pod ? pod.write(message.subarray(1)) : reply(message.subarray(1))));
      link.on('error', () => {});
      if (pod) link.on('close', () => pod.destroy()) && pod.on('error', () => {});
    });
  });
  api.url = `${tls ? 'https' : 'http'}://127.0.0.1:${await listen(server)}`;
  return api;
}

/** An HTTP proxy that tunnels to ports on loopback. */
export async function standInProxy() {
  const tunnels = [];
  const server = http.createServer().on('connect', ({ url, headers }, near) => {
    tunnels.push([url, headers['proxy-authorization']]);
    const far = net.connect(url.split(':')[1], '127.0.0.1', () => near.write('HTTP/1.1 200 OK\r\n\r\n'));
    for (const end of [near, far]) end.on('error', () => {}).on('close', () => (near.destroy(), far.destroy()));
    near.pipe(far).pipe(near);
  });
  return { tunnels, host: `127.0.0.1:${await listen(server)}` };
}
