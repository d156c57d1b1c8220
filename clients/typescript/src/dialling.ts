import { experimental, type ChannelOptions } from '@grpc/grpc-js';

const SCHEME = 'usher-socket';
const OPTION = 'usher.socket';

export interface SocketOptions {
  readonly host: string;
  readonly port: number;
  /** Destroys the socket, in whatever state it is. */
  readonly signal: AbortSignal;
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
    const socket = {
      host,
      port,
      // grpc-js may dial once more after it is closed, and net.connect does not heed a signal that was aborted before.
      get signal() {
        return signal.aborted ? AbortSignal.timeout(0) : signal;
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
