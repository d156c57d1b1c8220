import type { Dispatcher } from 'undici';
import { messageOf } from '../../../protocol/errors.js';

const LONGEST_PAUSE_MS = 60_000;
const OUT_OF_SERVICE = /apiserver (?:is shutting down|hasn't been fully initialized)/;

export interface ApiRequest {
  readonly method: string;
  readonly path: string;
  readonly body?: string;
  readonly contentType?: string;
  /** For the whole exchange; on a stream, for the headers. */
  readonly timeoutMs: number;
  /** Asked once a connection is ready, just before sending. */
  readonly isWanted?: () => boolean;
  /** Requests that a pause asked for in answer to this one should hold up. */
  readonly scope?: string;
  /** Its failure says nothing about the connections that others use. */
  readonly isBestEffort?: boolean;
}

export interface ApiReply {
  readonly status: number;
  readonly text: string;
  /** How long the API server asks to be left alone. */
  readonly retryInMs: number;
  /** This API server is starting or stopping, and did nothing with the request. Another one may take it. */
  readonly isOutOfService: boolean;
  /** The UID of the PriorityLevelConfiguration that the request fell under. */
  readonly priorityLevel?: string | undefined;
}

/** Takes a body that is too large or too long-lived to collect. */
export interface Receiver {
  opened(): void;
  push(chunk: Buffer): void;
  /** Asks for HTTP/2 on a connection that is kept for the next stream, and is told of each ping that is answered. */
  readonly pinged?: (() => void) | undefined;
}

export class TransportError extends Error {
  constructor(
    message: string,
    /** "unsent" and "withdrawn" promise that the API server never saw the request. */
    readonly fate: 'unsent' | 'withdrawn' | 'unknown',
    readonly isTimeout = false,
  ) {
    super(message);
  }
}

/** The message of a Kubernetes Status, or as much of the reply as is useful. */
export function describeReply({ status, text }: Pick<ApiReply, 'status' | 'text'>): string {
  try {
    const { message } = JSON.parse(text) as { message?: unknown };
    if (typeof message === 'string') return `${message.slice(0, 500)} (${status})`;
  } catch {
    // A proxy in between need not answer in JSON.
  }
  return `${text.trim().slice(0, 200)} (${status})`;
}

/** One verb on one resource, as a role grants it. */
export interface Right {
  readonly verb: string;
  readonly resource: string;
}

/** Webhooks and quotas answer 403 too. Only the API server's authoriser uses these words. */
export function missingRightIn(reply: ApiReply): Right | undefined {
  if (reply.status !== 403) return undefined;
  const [, verb, resource] = /cannot (\w+) resource \\"([\w./-]+)\\"/.exec(reply.text) ?? [];
  return verb && resource ? { verb, resource } : undefined;
}

export function retryAfterMs(status: number, header: string | undefined): number {
  if (header === undefined) return status === 429 ? 1000 : 0;
  const ms = /^\d+$/.test(header) ? Number(header) * 1000 : Date.parse(header) - Date.now();
  return Number.isNaN(ms) ? 1000 : Math.max(0, Math.min(ms, LONGEST_PAUSE_MS));
}

/** One request and its reply. If it fails, the error says whether the request can have reached the API server. */
export function exchange(
  dispatcher: Dispatcher,
  message: Dispatcher.DispatchOptions,
  { timeoutMs, isWanted }: ApiRequest,
  receiverFor: (status: number, date: string | undefined) => Receiver | undefined,
): Promise<ApiReply> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let [status, retryInMs, isClosing] = [0, 0, false];
    let priorityLevel: string | undefined;
    let timer: NodeJS.Timeout | undefined;
    let receiver: Receiver | undefined;
    const fail = (controller: Dispatcher.DispatchController, error: Error) => {
      reject(error);
      controller.abort(error);
    };

    dispatcher.dispatch(message, {
      onRequestStart(controller) {
        if (isWanted?.() === false) fail(controller, new TransportError('withdrawn', 'withdrawn'));
        else {
          timer = setTimeout(() => {
            fail(controller, new TransportError(`no answer within ${timeoutMs / 1000} s`, 'unknown', true));
          }, timeoutMs);
        }
      },
      onResponseStart(_controller, statusCode, headers) {
        status = statusCode;
        retryInMs = retryAfterMs(status, headers['retry-after']?.toString());
        priorityLevel = headers['x-kubernetes-pf-prioritylevel-uid']?.toString();
        isClosing = headers.connection === 'close';
        receiver = receiverFor(status, headers.date?.toString());
        if (receiver) clearTimeout(timer);
        receiver?.opened();
      },
      onResponseData(controller, chunk) {
        try {
          (receiver ?? chunks).push(chunk);
        } catch (error) {
          fail(controller, error as Error);
        }
      },
      onResponseEnd() {
        clearTimeout(timer);
        const text = Buffer.concat(chunks).toString();
        const isOutOfService =
          status === 429 ? isClosing || OUT_OF_SERVICE.test(text) : status === 503 && OUT_OF_SERVICE.test(text);
        resolve({ status, retryInMs, text, isOutOfService, priorityLevel });
      },
      onResponseError(_controller, error) {
        clearTimeout(timer);
        reject(new TransportError(messageOf(error), timer ? 'unknown' : 'unsent'));
      },
    });
  });
}
