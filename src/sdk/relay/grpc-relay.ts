import http2, {
  type ClientHttp2Session,
  type ClientHttp2Stream,
  type IncomingHttpHeaders,
  type ServerHttp2Stream,
} from 'node:http2';
import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../../protocol/errors.js';
import { readBody } from './read-body.js';
import { patiently, RETRY_MS, type Upstream } from './upstream.js';

const HEALTH = '/agones.dev.sdk.SDK/Health';
const WATCH = '/agones.dev.sdk.SDK/WatchGameServer';
const [PERMISSION_DENIED, UNIMPLEMENTED, UNAVAILABLE, UNAUTHENTICATED] = ['7', '12', '14', '16'];
/** The second is what a relay hears if the agent takes it for the proxy Pod in between. */
const UNRECOGNISED = [UNAUTHENTICATED, PERMISSION_DENIED];
const FRAME_HEADER_BYTES = 5;
const PING = Buffer.alloc(FRAME_HEADER_BYTES);
const GRPC = { 'content-type': 'application/grpc' };

interface Status {
  readonly code: string;
  readonly message: string;
  /** The agent did not run the call. */
  readonly mayRepeat: boolean;
}

/** Passes on only whole messages, so that a stream which breaks can be continued by another. */
export function frameSplitter(onFrame: (frame: Buffer) => void): (chunk: Buffer) => void {
  let held = Buffer.alloc(0);
  return (chunk) => {
    held = Buffer.concat([held, chunk]);
    for (
      let end;
      held.length >= FRAME_HEADER_BYTES && held.length >= (end = FRAME_HEADER_BYTES + held.readUInt32BE(1));
    ) {
      onFrame(held.subarray(0, end));
      held = held.subarray(end);
    }
  };
}

/**
 * Forwards gRPC without decoding it. SDKs open their health and watch streams once, so the game's ends of those
 * stay open while the agent restarts.
 */
export class GrpcRelay {
  private session: ClientHttp2Session | undefined;

  constructor(
    private readonly upstream: Upstream,
    private readonly port: number,
  ) {}

  async serve(game: ServerHttp2Stream, headers: IncomingHttpHeaders): Promise<void> {
    const closed = new AbortController();
    game.on('error', () => undefined).once('close', closed.abort.bind(closed));
    let status: Omit<Status, 'mayRepeat'> = { code: '0', message: '' };
    game.once('wantTrailers', () => {
      game.sendTrailers({ 'grpc-status': status.code, 'grpc-message': status.message });
    });
    const reply = (frame?: Buffer) => {
      if (game.closed || game.destroyed) return;
      if (!game.headersSent) game.respond(GRPC, { waitForTrailers: true });
      if (frame) game.write(frame);
      else game.end();
    };
    try {
      const path = headers[':path'] ?? '';
      if (path === HEALTH) {
        await this.relayHealth(game, headers, closed);
        reply(PING);
      } else if (!path.startsWith('/agones.dev.sdk.')) {
        game.resume();
        status = { code: UNIMPLEMENTED, message: 'the relay forwards only the SDK' };
      } else {
        const relay = (signal: AbortSignal) => this.relayCall(game, headers, signal, reply);
        status = await (path === WATCH ? relay(closed.signal) : patiently(game, path, relay));
      }
    } catch (error) {
      status = { code: UNAVAILABLE, message: encodeURIComponent(messageOf(error)) };
    }
    reply();
  }

  private async relayCall(
    game: ServerHttp2Stream,
    headers: IncomingHttpHeaders,
    signal: AbortSignal,
    onFrame: (frame: Buffer) => void,
  ) {
    const request = await readBody(game);
    const isWatch = headers[':path'] === WATCH;
    for (;;) {
      const status = await this.attempt(headers, signal, (agent) => {
        agent.on('data', frameSplitter(onFrame)).end(request);
        if (isWatch) closeWith(agent, signal);
      });
      if (signal.aborted || !(status.mayRepeat || (isWatch && status.code === UNAVAILABLE))) return status;
      if (!UNRECOGNISED.includes(status.code)) await sleep(RETRY_MS);
    }
  }

  /** Resolves when the game ends its stream. A ping that finds no agent is sent once there is one. */
  private async relayHealth(
    game: ServerHttp2Stream,
    headers: IncomingHttpHeaders,
    over: AbortController,
  ): Promise<void> {
    let current: ClientHttp2Stream | undefined;
    let pingedAt = -Infinity;
    let openedAt = -Infinity;
    game.once('end', over.abort.bind(over)).on('data', () => {
      pingedAt = performance.now();
      if (current?.writable && !current.writableNeedDrain) current.write(PING);
    });
    const begin = (agent: ClientHttp2Stream) => {
      current = agent.resume();
      if (pingedAt > openedAt) agent.write(PING);
      openedAt = performance.now();
      closeWith(agent, over.signal, () => agent.end());
    };
    do await this.attempt(headers, over.signal, begin).catch(() => undefined);
    while (await sleep(RETRY_MS, true, { signal: over.signal }).catch(() => false));
  }

  private async attempt(
    headers: IncomingHttpHeaders,
    signal: AbortSignal,
    begin: (agent: ClientHttp2Stream) => void,
  ): Promise<Status> {
    const session = await this.connect(signal);
    const credentials = this.upstream.credentials();
    const encoding = headers['grpc-encoding'] && { 'grpc-encoding': headers['grpc-encoding'] };
    const agent = session.request({
      ':method': 'POST',
      ':path': headers[':path'],
      te: 'trailers',
      ...GRPC,
      ...encoding,
      ...credentials,
    });
    let end: IncomingHttpHeaders = {};
    const note = (received: IncomingHttpHeaders) => (end = received);
    agent
      .on('response', note)
      .on('trailers', note)
      .on('error', () => undefined);
    // The agent may finish a call whose request is still open, as a health stream's is.
    agent.once('end', () => {
      agent.close();
    });
    begin(agent);
    await new Promise((resolve) => agent.once('close', resolve));

    const code = String(end['grpc-status'] ?? UNAVAILABLE);
    const message = String(end['grpc-message'] ?? 'the agent went away before it answered');
    const wasRefused = agent.rstCode === http2.constants.NGHTTP2_REFUSED_STREAM;
    return {
      code,
      message,
      mayRepeat: wasRefused || (UNRECOGNISED.includes(code) && this.upstream.challenged(credentials)),
    };
  }

  private async connect(signal: AbortSignal): Promise<ClientHttp2Session> {
    const usable = () => (this.session?.closed === false && !this.session.destroyed ? this.session : undefined);
    const open = usable();
    if (open) return open;
    const socket = await this.upstream.connect(this.port, signal);
    const other = usable();
    if (other) socket.destroy();
    return (this.session =
      other ?? http2.connect('http://agent', { createConnection: () => socket }).on('error', () => undefined));
  }
}

function closeWith(agent: ClientHttp2Stream, signal: AbortSignal, close = (): unknown => agent.destroy()): void {
  if (signal.aborted) close();
  signal.addEventListener('abort', close);
  agent.once('close', () => {
    signal.removeEventListener('abort', close);
  });
}
