import { isIP } from 'node:net';
import { checkServerIdentity, type SecureContext } from 'node:tls';
import { Client, credentials, type ClientReadableStream, type Metadata, type ServiceError } from '@grpc/grpc-js';
import { CLUSTER_HEADER, SOURCE_CLUSTER_HEADER } from './call-options.js';
import { dialling } from './dialling.js';
import { UsherError } from './errors.js';
import { formatTarget, type Target } from './targets.js';
import { decodeError, type Method } from './wire.js';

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
  /** How much longer the answer is awaited once the Pod is taken for silent. */
  readonly graceMs?: number;
}

export interface Answer<Reply> {
  readonly reply: Reply;
  /** That of the Pod that answered. Empty if it sent none. */
  readonly cluster: string;
  /** Set if that Pod followed allocation policies. */
  readonly sourceCluster: string;
}

export const headerIn = (headers: Metadata | undefined, name: string): string => String(headers?.get(name)[0] ?? '');

/** One gRPC connection to one IP address. */
export class Channel {
  private readonly client: Client;
  private readonly calls = new Set<{ abandon(cause: string): void }>();
  private readonly closed = new AbortController();
  private isRetired = false;

  constructor({ target, ip, serverName }: Route, context: SecureContext | undefined) {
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
    { metadata, deadline, signal, graceMs = 0 }: Sending,
  ): Promise<Answer<Reply>> {
    const { path, requestSerialize, responseDeserialize } = method;
    return new Promise((resolve, reject) => {
      if (this.isRetired) throw new UsherError('UNAVAILABLE', 'the connection was being replaced');
      let headers: Metadata | undefined;
      let grace: NodeJS.Timeout | undefined;
      const done = (error: ServiceError | null, response?: Reply) => {
        signal?.removeEventListener('abort', cancel);
        clearTimeout(grace);
        this.calls.delete(underWay);
        if (this.isRetired) this.retire();
        if (error) reject(decodeError(error));
        else
          resolve({
            reply: response as Reply,
            cluster: headerIn(headers, CLUSTER_HEADER),
            sourceCluster: headerIn(headers, SOURCE_CLUSTER_HEADER),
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
      const giveUp = (cause: string) => {
        reject(new UsherError('UNAVAILABLE', cause, { outcomeUnknown: true }));
        cancel();
      };
      const underWay = { abandon: (cause: string) => (grace ??= setTimeout(giveUp, graceMs, cause)) };
      this.calls.add(underWay);
    });
  }

  stream<Request, Reply>(
    { path, requestSerialize, responseDeserialize }: Method<Request, Reply>,
    request: Request,
  ): ClientReadableStream<Reply> {
    return this.client.makeServerStreamRequest(path, requestSerialize, responseDeserialize, request);
  }

  /** Closes once its calls are answered. */
  retire(): void {
    this.isRetired = true;
    if (this.calls.size > 0) return;
    this.client.close();
    this.closed.abort();
  }

  /** Each call fails with this cause, unless it is answered within its grace. */
  abandonCalls(cause: string): void {
    for (const call of this.calls) call.abandon(cause);
  }
}
