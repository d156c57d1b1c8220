import http from 'node:http';
import net, { type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { bind } from '../../net/transport/bind.js';
import { WebSocketOnlyRequest } from '../../net/transport/watch-socket.js';
import { collectBetweenProbes } from './garbage.js';
import { RestRelay } from './rest-relay.js';
import { Upstream, type UpstreamSetup } from './upstream.js';
import { Usage } from './usage.js';

export interface RelaySetup extends UpstreamSetup {
  readonly agentPorts: { readonly grpc: number; readonly http: number };
  readonly ports: { readonly grpc: number; readonly http: number; readonly probes: number };
  readonly bindAddress: string;
  readonly probeAddress: string | undefined;
  /** The kubelet stops a native sidecar last, and reports a crashed game only once it has. */
  readonly isStoppedAfterGame: boolean;
}

/** HTTP/2 is a third of the relay's start-up, so it is loaded only when a game dials this port. */
function grpcServer(upstream: Upstream, agentPort: number, usage: Usage): net.Server {
  const load = async () => {
    const [{ createServer }, { GrpcRelay }] = await Promise.all([import('node:http2'), import('./grpc-relay.js')]);
    const grpc = new GrpcRelay(upstream, agentPort);
    return createServer().on('stream', (stream, headers) => {
      usage.track(grpc.serve(stream, headers), headers[':path']);
    });
  };
  let loaded: ReturnType<typeof load> | undefined;
  return net.createServer({ noDelay: true }, (socket: Socket) => {
    usage.track(new Promise((resolve) => socket.on('error', () => undefined).once('close', resolve)));
    void (loaded ??= load()).then((server) => socket.destroyed || server.emit('connection', socket));
  });
}

/** Stands where the Agones sidecar would. Resolves to a function that resolves once the game has no more use for it. */
export async function openRelay(setup: RelaySetup): Promise<() => Promise<void>> {
  const upstream = new Upstream(setup);
  const usage = new Usage();
  const rest = new RestRelay(upstream, setup.agentPorts.http);

  const restServer = http.createServer(
    { keepAliveTimeout: 0, IncomingMessage: WebSocketOnlyRequest },
    (request, response) => {
      usage.track(rest.serve(request, response), request.url);
    },
  );
  restServer.on('upgrade', (request: http.IncomingMessage, _socket, head: Buffer) => {
    usage.track(rest.upgrade(request, request.socket, head));
  });
  const afterProbe = collectBetweenProbes();
  const probeServer = http.createServer((request, response) => {
    response.once('close', afterProbe.bind(null, request.url === '/gshealthz' ? 'game' : 'relay'));
    if (request.url !== '/gshealthz') response.writeHead(request.url === '/healthz' ? 200 : 404).end();
    else void rest.isGameHealthy().then((isHealthy) => response.writeHead(isHealthy ? 200 : 500).end());
  });

  const { ports, bindAddress: host } = setup;
  await bind(grpcServer(upstream, setup.agentPorts.grpc, usage), { setting: 'GRPC_PORT', host, port: ports.grpc });
  await bind(restServer, { setting: 'HTTP_PORT', host, port: ports.http });
  await bind(probeServer, { setting: 'PROBE_PORT', host: setup.probeAddress, port: ports.probes });

  return async () => {
    const isNeeded = () => usage.isShuttingDown || (!setup.isStoppedAfterGame && usage.mayBeInUse);
    if (!isNeeded()) return;
    while (isNeeded()) await sleep(100);
    // The reply to Shutdown is still on its way out.
    await sleep(100);
  };
}
