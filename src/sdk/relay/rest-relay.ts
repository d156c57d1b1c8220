import http, { type IncomingMessage, type ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import split2 from 'split2';
import { messageOf } from '../../protocol/errors.js';
import { acceptWebSocket, isWatchPath, refuseUpgrade } from '../../net/transport/watch-socket.js';
import { readBody } from './read-body.js';
import { patiently, RETRY_MS, type Upstream } from './upstream.js';

const JSON_TYPE = { 'content-type': 'application/json' };
/** The kubelet gives a probe one second. */
const PROBE_WAIT_MS = 300;
const VERDICT_TIMEOUT_MS = 10_000;

/** The second is what a relay hears if the agent takes it for the proxy Pod in between. */
const UNRECOGNISED: readonly unknown[] = [401, 403];

type Deliver = (line: string) => unknown;

const refusal = (error: unknown) => ({ code: 14, message: messageOf(error), details: [] });

/** Forwards REST. A watch, also as a WebSocket, stays open for the game while the agent restarts. */
export class RestRelay {
  private readonly pool = new http.Agent({ keepAlive: true, maxFreeSockets: 2 });
  private isHealthy = true;
  private asking: Promise<void> | undefined;

  constructor(
    private readonly upstream: Upstream,
    private readonly port: number,
  ) {
    // Nothing has been sent until there is a connection, so waiting for one is safe for every call.
    this.pool.createConnection = (options, created) => {
      const { patience } = options as { patience: AbortSignal };
      const done = created as (error: unknown, socket?: Socket) => void;
      upstream.connect(port, patience).then(done.bind(null, null), done);
      return undefined;
    };
  }

  async serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { method = '', url = '' } = request;
    try {
      const body = await readBody(request);
      if (method === 'GET' && isWatchPath(url)) {
        await this.watch(
          response,
          () => {
            response.writeHead(200, JSON_TYPE);
            return (line) => response.write(`${line}\n`);
          },
          (status, text) => response.writeHead(status, JSON_TYPE).end(text),
        );
        return;
      }
      const answer = await patiently(response, url, (signal) => this.send(method, url, signal, body));
      const text = await readBody(answer);
      response.writeHead(answer.statusCode ?? 502, JSON_TYPE).end(text);
    } catch (error) {
      response.writeHead(503, JSON_TYPE).end(JSON.stringify(refusal(error)));
    }
  }

  async upgrade(request: IncomingMessage, socket: Socket, head: Buffer): Promise<void> {
    // Until the handshake, nothing else would notice a game that hangs up.
    socket.on('error', () => undefined).once('end', socket.destroySoon.bind(socket));
    const refuse = (status: number, text: string) => {
      refuseUpgrade(socket, status, text);
    };
    if (isWatchPath(request.url)) await this.watch(socket, () => acceptWebSocket(request, socket, head), refuse);
    else refuse(404, JSON.stringify({ code: 5, message: 'only /watch/gameserver can be upgraded', details: [] }));
  }

  /** False only on the agent's word. A game must not be killed because its agent is away, or slow. */
  async isGameHealthy(): Promise<boolean> {
    this.asking ??= this.askForVerdict().finally(() => (this.asking = undefined));
    await Promise.race([this.asking, sleep(PROBE_WAIT_MS)]);
    return this.isHealthy;
  }

  /** Outlasts the kubelet's probe, because it is what starts the agent's health checks. */
  private async askForVerdict(): Promise<void> {
    try {
      const answer = await this.send('GET', '/gshealthz', AbortSignal.timeout(VERDICT_TIMEOUT_MS));
      this.isHealthy = (JSON.parse(String(await readBody(answer))) as { healthy?: boolean }).healthy !== false;
    } catch {
      // The last verdict stands.
    }
  }

  private async watch(
    game: Socket | ServerResponse,
    open: () => Promise<Deliver | undefined> | Deliver,
    refuse: (status: number, text: string) => unknown,
  ): Promise<void> {
    const closed = new AbortController();
    game.once('close', closed.abort.bind(closed));
    let deliver: Deliver | undefined;
    do {
      const answer = await this.send('GET', '/watch/gameserver', closed.signal).catch(() => undefined);
      const status = answer?.statusCode ?? 503;
      if (answer && status === 200) {
        deliver ??= await open();
        if (!deliver) return;
        // A line that was cut short is dropped: the next watch begins with the whole server.
        answer.pipe(split2(), { end: false }).on('data', deliver);
        await new Promise((resolve) => answer.on('error', resolve).on('close', resolve));
      } else if (answer && status !== 503 && status !== 429) {
        const text = String(await readBody(answer).catch(() => ''));
        if (deliver) game.destroy();
        else refuse(status, text);
        return;
      } else answer?.resume();
    } while (await sleep(RETRY_MS, true, { signal: closed.signal }).catch(() => false));
  }

  private async send(method: string, path: string, signal: AbortSignal, body?: Buffer): Promise<IncomingMessage> {
    const credentials = this.upstream.credentials();
    // Node works out no length for a GET, and Unity's SDK sends a body with those too.
    const headers = { ...credentials, 'content-length': body?.length ?? 0 };
    const options = { agent: this.pool, host: 'agent', port: this.port, method, path, headers, patience: signal };
    const answer = await new Promise<IncomingMessage>((resolve, reject) => {
      const request = http.request(options, resolve).on('error', reject);
      request.once('socket', () => {
        const abandon = () => request.destroy();
        if (signal.aborted) abandon();
        signal.addEventListener('abort', abandon);
        request.once('close', () => {
          signal.removeEventListener('abort', abandon);
        });
      });
      request.end(body);
    });
    answer.on('error', () => undefined);
    if (!UNRECOGNISED.includes(answer.statusCode) || !this.upstream.challenged(credentials)) return answer;
    answer.resume();
    return this.send(method, path, signal, body);
  }
}
