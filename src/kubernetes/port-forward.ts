import { once } from 'node:events';
import { createServer, type AddressInfo, type Socket } from 'node:net';
import { Writable } from 'node:stream';
import { PortForward, type KubeConfig } from '@kubernetes/client-node';
import { WebSocket } from 'ws';

export interface Tunnel {
  /** On loopback. */
  readonly address: string;
  /** Why a connection through it last failed, if one has. */
  readonly failure: string | undefined;
  close(): void;
}

/** What `kubectl port-forward` does, on a free port. */
export async function forwardPort(
  config: KubeConfig,
  pod: { namespace: string; name: string; port: number },
): Promise<Tunnel> {
  const forwarder = new PortForward(config);
  const sockets = new Set<Socket>();
  let failure: string | undefined;

  async function carry(socket: Socket): Promise<void> {
    const complaints = new Writable({
      write(text: Buffer, _encoding, done) {
        if (text.length > 0) failure = text.toString();
        done();
      },
    });
    const link = await forwarder.portForward(pod.namespace, pod.name, [pod.port], socket, complaints, socket);
    if (!(link instanceof WebSocket)) throw new Error('the Kubernetes client gave no connection');
    link.on('close', () => socket.end());
    socket.on('close', link.terminate.bind(link));
    if (socket.destroyed) link.terminate();
  }

  const server = createServer((socket) => {
    sockets.add(socket.on('error', () => undefined).on('close', () => sockets.delete(socket)));
    // The library rejects with a WebSocket's error event.
    carry(socket).catch((error: unknown) => {
      failure = (error as { message?: string }).message ?? 'the API server refused it';
      socket.destroy();
    });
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
