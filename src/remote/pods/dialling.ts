import { experimental, type ChannelOptions } from '@grpc/grpc-js';

const SCHEME = 'usher-socket';
const OPTION = 'usher.socket';
/** Sockets that are older than this many dials have long been closed. */
const SIGNALS_KEPT = 16;

export interface SocketOptions {
  readonly host: string;
  readonly port: number;
  /** Destroys the socket, in whatever state it is. */
  readonly signal: AbortSignal;
}

/** Gives a new signal for each dial, because net.connect never removes its listener from one. */
function signalsFollowing(closed: AbortSignal): () => AbortSignal {
  let recent: AbortController[] = [];
  closed.addEventListener('abort', () => {
    for (const each of recent) each.abort();
  });
  return () => {
    // grpc-js may dial once more after it is closed, and net.connect does not heed a signal that was aborted before.
    if (closed.aborted) return AbortSignal.timeout(0);
    const controller = new AbortController();
    recent = [controller, ...recent].slice(0, SIGNALS_KEPT);
    return controller.signal;
  };
}

/**
 * Closing a grpc-js client leaves a socket that is still connecting, or whose peer is frozen, and that keeps the
 * process alive. It hands a resolver's address to net.connect as it is, so this one adds a signal.
 */
class SocketResolver implements experimental.Resolver {
  private hasAnswered = false;

  constructor(
    _target: experimental.GrpcUri,
    private readonly listener: experimental.ResolverListener,
    private readonly options: ChannelOptions,
  ) {}

  static getDefaultAuthority({ path }: experimental.GrpcUri): string {
    return path;
  }

  updateResolution(): void {
    if (this.hasAnswered) return;
    this.hasAnswered = true;
    const { host, port, signal } = this.options[OPTION] as SocketOptions;
    const nextSignal = signalsFollowing(signal);
    const socket = {
      host,
      port,
      get signal() {
        return nextSignal();
      },
    };
    process.nextTick(() => {
      // An answer would make even a closed client connect, again and again.
      if (!signal.aborted) this.listener(experimental.statusOrFromValue([{ addresses: [socket] }]), {}, null, '');
    });
  }

  destroy(): void {
    this.hasAnswered = false;
  }
}

// Several copies of this package may share one grpc-js. Their resolvers are alike.
experimental.registerResolver(SCHEME, SocketResolver);

/** The target and options that make a grpc-js client dial this socket. */
export const dialling = (socket: SocketOptions) => ({ target: `${SCHEME}:pod`, options: { [OPTION]: socket } });
