import type { Socket } from 'node:net';
import { UsherError } from '../../protocol/errors.js';
import { ByteBudget, type Caller } from '../../net/transport/exchange.js';
import { GrpcRouter } from '../../net/transport/grpc-router.js';
import { Listener } from '../../net/transport/listener.js';
import type { HostNode } from '../../sdk/agent/host-node.js';
import { Sdk } from '../../sdk/agent/sdk.js';
import { isEndlessSdkPath, SDK_LIMITS, serveSdkGrpc } from '../../sdk/agent/sdk-grpc.js';
import type { SdkGame } from '../../sdk/agent/sdk-host.js';
import { SdkRest } from '../../sdk/agent/sdk-rest.js';
import type { MemoryCluster } from '../../store/memory/memory-cluster.js';
import type { LocalGame } from './local-game.js';

const BYTES_HELD = 64 * 1024 * 1024;

/** Whoever is behind one port. */
export interface PortOwner {
  gameFor(kind: 'call' | 'ping'): LocalGame;
  connected?(socket: Socket): void;
}

export interface SdkPort {
  readonly port: number;
  close(): void;
}

/** What a stock SDK reads. One port serves both protocols. */
export const sdkVariables = ({ port }: SdkPort): Record<string, string> => ({
  AGONES_SDK_GRPC_PORT: `${port}`,
  AGONES_SDK_HTTP_PORT: `${port}`,
});

/** Serves the SDK on loopback. All games share an address here, so each is known by the port that it dials. */
export class SdkPorts {
  private readonly owners = new WeakMap<Caller, PortOwner>();
  private readonly grpc: GrpcRouter;
  private readonly rest: SdkRest;

  constructor(private readonly cluster: MemoryCluster) {
    const budget = new ByteBudget(BYTES_HELD);
    const host = {
      admit: ({ caller }: { caller: Caller }, kind: 'call' | 'ping') => {
        const game = this.owners.get(caller)?.gameFor(kind);
        game?.healthCheck.heard(performance.now());
        return game
          ? Promise.resolve(game)
          : Promise.reject(new UsherError('PERMISSION_DENIED', 'no game has this port'));
      },
      node: this.nodeOf.bind(this),
    };
    const sdk = new Sdk(host, { called: () => undefined });
    this.grpc = new GrpcRouter(() => budget);
    this.rest = new SdkRest(sdk, () => budget);
    serveSdkGrpc(this.grpc, sdk);
  }

  async open(owner: PortOwner, binding = { setting: 'the SDK', port: 0 }): Promise<SdkPort> {
    const admit = (caller: Caller, socket: Socket) => {
      this.owners.set(caller, owner);
      owner.connected?.(socket);
      return true;
    };
    const { serve: rest, upgrade } = this.rest;
    const listener = new Listener({
      limits: SDK_LIMITS,
      grpc: this.grpc,
      rest,
      upgrade,
      admit,
      isEndless: isEndlessSdkPath,
    });
    return { port: await listener.listen({ ...binding, host: '127.0.0.1' }), close: listener.close.bind(listener) };
  }

  private nodeOf({ record }: SdkGame): HostNode {
    const { nodeName: name = '', addresses = [], address } = record.current ?? {};
    const label = (key: string) => this.cluster.nodes.items.get(name)?.labels.get(key) ?? '';
    return {
      name,
      addresses,
      override: address,
      zone: label('topology.kubernetes.io/zone'),
      os: label('kubernetes.io/os'),
    };
  }
}
