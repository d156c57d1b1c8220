import { asUsherError, type UsherError } from '../../protocol/errors.js';
import { idOf } from '../../model/game-server.js';
import type { Sender } from './callers.js';
import { publicAddress } from './host-node.js';
import { serverReply } from './replies.js';
import type { AgentReport } from './report.js';
import type { SdkGame, SdkHost } from './sdk-host.js';
import type { ServedServer } from './served-server.js';

/** The open end of a stream, whichever transport carries it. */
export interface Outlet {
  /** Aborted when the stream has closed. */
  readonly signal: AbortSignal;
  readonly cut: (reason: UsherError) => void;
}

/** Resolves when the next message may be sent. */
export type Send = (message: object) => Promise<void>;

const MOST_UNSENT = 64;

function onClosed({ signal }: Outlet, action: () => void): void {
  if (signal.aborted) action();
  else signal.addEventListener('abort', action);
}

/** The SDK's calls, free of any transport. Each rejects with an UsherError. */
export class Sdk {
  constructor(
    private readonly host: SdkHost,
    private readonly report: Pick<AgentReport, 'called'>,
  ) {}

  async call<T>(
    method: string,
    sender: Sender,
    run: (game: SdkGame) => T | Promise<T>,
    kind: 'call' | 'ping' = 'call',
  ): Promise<T> {
    let game: SdkGame | undefined;
    let error: UsherError | undefined;
    try {
      game = await this.host.admit(sender, kind);
      return await run(game);
    } catch (thrown) {
      throw (error = asUsherError(thrown));
    } finally {
      this.report.called({ method, address: sender.caller.address, server: game && idOf(game.record.owner), error });
    }
  }

  /** Resolves to a function that records a ping. */
  health(sender: Sender, outlet?: Outlet): Promise<() => void> {
    const open = (game: SdkGame) => {
      if (outlet) onClosed(outlet, game.openStream(outlet.cut));
      return () => {
        game.healthCheck.pinged(performance.now());
      };
    };
    return this.call('Health', sender, open, 'ping');
  }

  /** The answer to the kubelet's probe of the game. */
  isHealthy(sender: Sender): Promise<boolean> {
    const answer = ({ healthCheck, record }: SdkGame) => {
      healthCheck.probed(performance.now());
      return record.current?.state !== 'Unhealthy';
    };
    return this.call('Probe', sender, answer, 'ping');
  }

  node(sender: Sender): Promise<object> {
    return this.call('GetNode', sender, (game) => {
      const node = this.host.node(game);
      return { name: node.name, address: publicAddress(node), addresses: node.addresses, zone: node.zone, os: node.os };
    });
  }

  /** `open` is called once the caller is admitted. A game that reads too slowly misses versions, but never the newest. */
  watch(sender: Sender, outlet: Outlet, open: () => Send | Promise<Send>): Promise<void> {
    return this.call('WatchGameServer', sender, async (game) => {
      const { record } = game;
      onClosed(outlet, game.openStream(outlet.cut));
      const first = await record.view();
      const send = await open();
      const unsent: ServedServer[] = [];
      const flush = async () => {
        for (let next; (next = unsent[0]) && !outlet.signal.aborted; unsent.shift()) await send(serverReply(next));
      };
      const listener = (server: ServedServer) => {
        if (unsent.length >= MOST_UNSENT) unsent.pop();
        if (unsent.push(server) === 1) void flush();
      };
      record.listeners.add(listener);
      onClosed(outlet, () => record.listeners.delete(listener));
      listener(record.current ?? first);
    });
  }
}
