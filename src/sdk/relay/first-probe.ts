import net from 'node:net';
import { bind, type Binding } from '../../net/transport/bind.js';

/** The Agones controller has the kubelet probe its sidecar every 3 s. */
const LONGEST_WAIT_MS = 3500;
const OK = 'HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: 0\r\n\r\n';

/**
 * The kubelet kills a sidecar that misses three probes in a row, and under a low CPU limit Node takes two of them just
 * to start. This answers one before anything more is loaded, even node:http, which earns the rest another three.
 */
export async function answerFirstProbe(binding: Binding): Promise<void> {
  const server = net.createServer();
  await bind(server, binding);
  await new Promise((resolve) => {
    setTimeout(resolve, LONGEST_WAIT_MS);
    server.on('connection', (socket) => {
      socket.on('error', () => undefined);
      socket.once('data', (request) => {
        socket.end(OK);
        if (request.includes('GET /healthz ')) socket.once('close', resolve);
      });
    });
  });
  server.close();
}
