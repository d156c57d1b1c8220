import { once } from 'node:events';
import { createServer, type AddressInfo, type Socket } from 'node:net';
import { text as readText } from 'node:stream/consumers';
import { WebSocket } from 'ws';
import { messageOf } from '../../../protocol/errors.js';
import { pathOf } from '../objects.js';
import { describeReply } from './api-exchange.js';
import { connectorFor, tlsOptionsOf } from './connector.js';
import { haveChanged, type Connection, type Credentials } from './credentials.js';

/** Each message begins with the number of its channel, and each channel from the Pod with two bytes of the port. */
const PROTOCOL = 'v4.channel.k8s.io';
const [DATA, ERRORS] = [0, 1];
const PORT_BYTES = 2;
const HANDSHAKE_TIMEOUT_MS = 15_000;

export interface Tunnel {
  /** On loopback. */
  readonly address: string;
  /** Why a connection through it last failed, if one has. */
  readonly failure: string | undefined;
  close(): void;
}

class Unauthorized extends Error {}

/** Resolves to a paused WebSocket. */
async function open(
  { server, proxy }: Connection,
  credentials: Credentials,
  path: string,
  userAgent: string,
): Promise<WebSocket> {
  const { protocol, host, port } = server;
  const target = { protocol, host, port, hostname: server.hostname.replace(/^\[|\]$/g, '') };
  const socket = await new Promise<Socket>((resolve, reject) => {
    connectorFor(tlsOptionsOf(credentials.tls), proxy)(target, (...[error, connected]) => {
      if (error) reject(error);
      else resolve(connected);
    });
  });
  const link = new WebSocket(
    server.origin.replace(/^http/, 'ws') + server.pathname.replace(/\/$/, '') + path,
    PROTOCOL,
    {
      createConnection: () => socket,
      handshakeTimeout: HANDSHAKE_TIMEOUT_MS,
      headers: { ...(credentials.headers as Record<string, string>), 'user-agent': userAgent },
    },
  );
  return new Promise((resolve, reject) => {
    link.on('error', reject).once('open', () => {
      link.pause();
      resolve(link);
    });
    link.once('unexpected-response', (_request, response) => {
      const status = response.statusCode ?? 0;
      void readText(response)
        .catch(() => '')
        .then((text) => {
          reject(new (status === 401 ? Unauthorized : Error)(describeReply({ status, text })));
          link.terminate();
        });
    });
  });
}

async function openSignedIn(connection: Connection, path: string, userAgent: string): Promise<WebSocket> {
  const credentials = await connection.credentials();
  try {
    return await open(connection, credentials, path, userAgent);
  } catch (error) {
    if (!(error instanceof Unauthorized)) throw error;
    credentials.refused?.();
    const next = await connection.credentials();
    if (!haveChanged(credentials, next)) throw error;
    return open(connection, next, path, userAgent);
  }
}

function join(socket: Socket, link: WebSocket, complain: (text: string) => void): void {
  const begun = new Set<number | undefined>();
  link.on('message', (message: Buffer) => {
    const [channel] = message;
    const payload = message.subarray(begun.has(channel) ? 1 : 1 + PORT_BYTES);
    begun.add(channel);
    if (channel === DATA) socket.write(payload);
    else if (channel === ERRORS && payload.length > 0) complain(payload.toString());
  });
  socket.on('data', (chunk: Buffer) => {
    link.send(Buffer.concat([Buffer.of(DATA), chunk]));
  });
  link.on('close', () => socket.end());
  socket.on('close', link.terminate.bind(link));
  link.resume();
  if (socket.destroyed) link.terminate();
}

/** What `kubectl port-forward` does, on a free port. */
export async function forwardPort(
  connection: Connection,
  userAgent: string,
  pod: { namespace: string; name: string; port: number },
): Promise<Tunnel> {
  const path = `${pathOf('/api/v1', 'pods', pod.namespace, pod.name)}/portforward?ports=${pod.port}`;
  const sockets = new Set<Socket>();
  let failure: string | undefined;

  const server = createServer((socket) => {
    sockets.add(socket.on('error', () => undefined).on('close', () => sockets.delete(socket)));
    openSignedIn(connection, path, userAgent).then(
      (link) => {
        join(socket, link, (text) => (failure = text));
      },
      (error: unknown) => {
        failure = messageOf(error);
        socket.destroy();
      },
    );
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    address: `127.0.0.1:${(server.address() as AddressInfo).port}`,
    get failure() {
      return failure;
    },
    close() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}
