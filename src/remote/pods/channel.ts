import { isIP } from 'node:net';
import { checkServerIdentity, type SecureContext } from 'node:tls';
import {
  Client,
  credentials,
  status,
  type ClientReadableStream,
  type Metadata,
  type ServiceError,
} from '@grpc/grpc-js';
import { CLUSTER_HEADER, SOURCE_CLUSTER_HEADER } from '../../protocol/call-options.js';
import { UsherError } from '../../protocol/errors.js';
import { formatTarget, type Target } from '../../protocol/targets.js';
import { headerIn, type PodAnswer } from '../codec/answers.js';
import { decodeError, healthService, type Method } from '../codec/wire.js';
import { dialling } from './dialling.js';

export const CHECK_EVERY_MS = 1000;
export const CHECK_TIMEOUT_MS = 2000;
export const MISSED_CHECK = `no answer to a health check within ${CHECK_TIMEOUT_MS / 1000} s`;
/** How grpc-js ends a call that was still waiting for a connection when its client was closed. */
const CLOSED_BEFORE_SENDING = 'Channel closed before call started';

export interface Route {
  /** What was asked for, which may be a name. */
  readonly target: Target;
  readonly ip: string;
  readonly serverName: string;
}

export interface Sending {
  readonly metadata: Metadata;
  /** In milliseconds since the epoch. */
  readonly deadline: number;
  readonly signal?: AbortSignal | undefined;
  /** How much longer the answer is awaited once the Pod is taken for silent. Until the deadline if undefined. */
  readonly graceMs: number | undefined;
}

/** Node can crash if an HTTP/2 session is destroyed inside a callback of one of its streams, or in a promise that it settles. */
const outsideCallback = (close: () => void) => setImmediate(close);

/** One gRPC connection to one IP address. */
export class Channel {
  readonly address: string;
  private readonly client: Client;
  private readonly calls = new Set<{ abandon(): void }>();
  private readonly closed = new AbortController();
  private isRetired = false;
  /** Why the Pod was taken for silent. */
  private silence = '';
  private nextCheck: NodeJS.Timeout | undefined;

  constructor({ target, ip, serverName }: Route, context: SecureContext | undefined) {
    this.address = formatTarget({ ...target, host: ip });
    const security = context
      ? credentials.createFromSecureContext(context, {
          checkServerIdentity: (_host, certificate) => checkServerIdentity(serverName, certificate),
        })
      : credentials.createInsecure();
    const dial = dialling({ host: ip, port: target.port, signal: this.closed.signal });
    this.client = new Client(dial.target, security, {
      ...dial.options,
      'grpc.default_authority': formatTarget(target),
      // This becomes the SNI, which may not be an IP address. The certificate is checked above.
      'grpc.ssl_target_name_override': isIP(serverName) ? 'usher.invalid' : serverName,
      'grpc.use_local_subchannel_pool': 1,
      'grpc.enable_channelz': 0,
      'grpc.enable_http_proxy': 0,
    });
  }

  /** Rejects with an UsherError. */
  unary<Request, Reply>(
    method: Method<Request, Reply>,
    request: Request,
    { metadata, deadline, signal, graceMs }: Sending,
  ): Promise<PodAnswer<Reply>> {
    const { path, requestSerialize, responseDeserialize } = method;
    return new Promise((resolve, reject) => {
      if (this.isRetired) throw new UsherError('UNAVAILABLE', 'the connection was being replaced');
      let headers: Metadata | undefined;
      let grace: NodeJS.Timeout | undefined;
      const done = (error: ServiceError | null, response?: Reply) => {
        signal?.removeEventListener('abort', cancel);
        clearTimeout(grace);
        this.calls.delete(underWay);
        this.closeIfDone();
        if (error?.details === CLOSED_BEFORE_SENDING) reject(new UsherError('UNAVAILABLE', this.silence));
        else if (error) reject(decodeError(error));
        else
          resolve({
            reply: response as Reply,
            cluster: headerIn(headers, SOURCE_CLUSTER_HEADER) || headerIn(headers, CLUSTER_HEADER),
            source: this.address,
            headers,
          });
      };
      const call = this.client.makeUnaryRequest(
        path,
        requestSerialize,
        responseDeserialize,
        request,
        metadata,
        { deadline },
        done,
      );
      call.on('metadata', (received: Metadata) => (headers = received));
      const cancel = call.cancel.bind(call);
      signal?.addEventListener('abort', cancel);
      const giveUp = () => {
        reject(new UsherError('UNAVAILABLE', this.silence, { outcomeUnknown: true }));
        cancel();
      };
      const underWay = {
        abandon() {
          if (graceMs !== undefined) grace ??= setTimeout(giveUp, graceMs);
        },
      };
      this.calls.add(underWay);
    });
  }

  stream<Request, Reply>(
    { path, requestSerialize, responseDeserialize }: Method<Request, Reply>,
    request: Request,
  ): ClientReadableStream<Reply> {
    return this.client.makeServerStreamRequest(path, requestSerialize, responseDeserialize, request);
  }

  /** An RPC, because Agones ends the connection of a client that sends HTTP/2 pings this often. */
  check(done: (isSilent: boolean, headers: Metadata | undefined) => void): void {
    const { path, requestSerialize, responseDeserialize } = healthService().Check;
    const options = { deadline: Date.now() + CHECK_TIMEOUT_MS };
    let headers: Metadata | undefined;
    const call = this.client.makeUnaryRequest(path, requestSerialize, responseDeserialize, {}, options, (error) => {
      done(error?.code === status.DEADLINE_EXCEEDED, headers);
    });
    call.on('metadata', (received: Metadata) => (headers = received));
  }

  /** Closes once its calls are answered. Until then it checks on the Pod itself, since nothing else does any more. */
  retire(): void {
    if (this.isRetired) return;
    this.isRetired = true;
    this.checkLater();
    this.closeIfDone();
  }

  /** Calls that were never sent fail with this cause at once, and the others unless they are answered within their grace. */
  abandon(cause: string): void {
    this.isRetired = true;
    this.silence = `${this.address}: ${cause}`;
    // Calls that were sent go on.
    outsideCallback(this.client.close.bind(this.client));
    for (const call of this.calls) call.abandon();
    this.closeIfDone();
  }

  private checkLater(): void {
    this.nextCheck = setTimeout(() => {
      this.check((isSilent) => {
        if (isSilent) this.abandon(MISSED_CHECK);
        else if (this.calls.size > 0) this.checkLater();
      });
    }, CHECK_EVERY_MS);
  }

  private closeIfDone(): void {
    if (!this.isRetired || this.calls.size > 0) return;
    clearTimeout(this.nextCheck);
    outsideCallback(() => {
      this.client.close();
      this.closed.abort();
    });
  }
}
