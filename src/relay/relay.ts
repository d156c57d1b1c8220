import http from 'node:http';
import http2 from 'node:http2';
import type { Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { bind } from '../transport/bind.js';
import { GrpcRelay } from './grpc-relay.js';
import { RestRelay } from './rest-relay.js';
import { isShutdownPath, Upstream, type UpstreamSetup } from './upstream.js';

/** A game that calls over REST has no open connection to show that it is still there. */
const QUIET_BEFORE_EXIT_MS = 10_000;

export interface RelaySetup extends UpstreamSetup {
  readonly agentPorts: { readonly grpc: number; readonly http: number };
  readonly ports: { readonly grpc: number; readonly http: number; readonly probes: number };
  readonly bindAddress: string;
  readonly probeAddress: string | undefined;
}

/** Stands where the Agones sidecar would. Resolves to a function that resolves once the game has no more use for it. */
export async function startRelay(setup: RelaySetup): Promise<() => Promise<void>> {
  const upstream = new Upstream(setup);
  const grpc = new GrpcRelay(upstream, setup.agentPorts.grpc);
  const rest = new RestRelay(upstream, setup.agentPorts.http);

  const use = { sessions: 0, lastAt: -Infinity, hasShutDown: false };
  const track = (path: string | undefined, work: Promise<void>) => {
    use.sessions++;
    void work.then(() => {
      use.sessions--;
      use.lastAt = performance.now();
      use.hasShutDown ||= isShutdownPath(path);
    });
  };

  const grpcServer = http2.createServer().on('stream', (stream, headers) => {
    track(headers[':path'], grpc.serve(stream, headers));
  });
  grpcServer.on('connection', (socket: Socket) => {
    track(
      undefined,
      new Promise((resolve) =>
        socket.setNoDelay().once('close', () => {
          resolve();
        }),
      ),
    );
  });
  const restServer = http.createServer({ keepAliveTimeout: 0 }, (request, response) => {
    track(request.url, rest.serve(request, response));
  });
  restServer.on('upgrade', (request: http.IncomingMessage, _socket, head: Buffer) => {
    track(request.url, rest.upgrade(request, request.socket, head));
  });
  const probeServer = http.createServer((request, response) => {
    if (request.url !== '/gshealthz') response.writeHead(request.url === '/healthz' ? 200 : 404).end();
    else void rest.isGameHealthy().then((isHealthy) => response.writeHead(isHealthy ? 200 : 500).end());
  });

  const { ports, bindAddress: host } = setup;
  await bind(grpcServer, { setting: 'GRPC_PORT', host, port: ports.grpc });
  await bind(restServer, { setting: 'HTTP_PORT', host, port: ports.http });
  await bind(probeServer, { setting: 'PROBE_PORT', host: setup.probeAddress, port: ports.probes });

  return async () => {
    while (!use.hasShutDown && (use.sessions > 0 || performance.now() - use.lastAt < QUIET_BEFORE_EXIT_MS))
      await sleep(100);
    // The reply to Shutdown is still on its way out.
    await sleep(100);
  };
}
