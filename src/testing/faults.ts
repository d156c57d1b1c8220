import { setTimeout as sleep } from 'node:timers/promises';
import type { Calls, Handler } from '../api/handlers.js';
import { NO_CAPACITY_PREFIX, notRun, unavailable, UsherError } from '../protocol/errors.js';
import { isErrorCode } from '../net/transport/status.js';
import type { CallName, TestUsher } from './types.js';

const METHODS: Record<CallName, keyof Calls> = {
  allocate: 'Allocate',
  getGrant: 'GetGrant',
  confirm: 'Confirm',
  release: 'Release',
  closeServers: 'Close',
  listServers: 'ListServers',
  dryRun: 'DryRun',
  capacity: 'GetCapacity',
};

interface Fault {
  readonly method: keyof Calls | undefined;
  readonly around: (handler: Handler) => Handler;
}

/** Faults that wait in order, each for one call. */
export class Faults implements Pick<TestUsher, 'failNext' | 'delayNext' | 'loseNextReply'> {
  private waiting: Fault[] = [];
  private readonly running = new Set<() => void>();

  readonly intercept = (calls: Calls): Calls => {
    const handlers = Object.values(METHODS).map((method): [string, Handler] => [
      method,
      (input, exchange) => {
        const fault = this.waiting.find((each) => (each.method ?? method) === method);
        this.waiting = this.waiting.filter((each) => each !== fault);
        return this.run(fault?.around(calls[method]) ?? calls[method], input, exchange);
      },
    ]);
    return { ...calls, ...Object.fromEntries(handlers) };
  };

  readonly failNext: TestUsher['failNext'] = ({
    call,
    code = 'UNAVAILABLE',
    message = 'failNext made this call fail',
  } = {}) => {
    if (!isErrorCode(code)) throw new Error(`failNext: Usher never answers with the code ${String(code)}`);
    const text = code === 'NO_CAPACITY' ? `${NO_CAPACITY_PREFIX}: ${message}` : message;
    this.add(call, () => () => Promise.reject(code === 'UNAVAILABLE' ? notRun(text) : new UsherError(code, text)));
  };

  readonly delayNext: TestUsher['delayNext'] = (ms, { call } = {}) => {
    if (!(ms >= 0 && ms < 2 ** 31)) throw new Error('delayNext: the delay must be a number of milliseconds');
    this.add(call, (handler) => async (input, exchange) => {
      const request = await input();
      await sleep(ms, undefined, { signal: exchange.signal }).catch(() => {
        throw new UsherError('CANCELLED', 'the caller left during delayNext');
      });
      return handler(() => request, exchange);
    });
  };

  readonly loseNextReply: TestUsher['loseNextReply'] = ({ call } = {}) => {
    this.add(call, (handler) => async (input, exchange) => {
      await handler(input, exchange).catch(() => undefined);
      throw unavailable('loseNextReply lost the reply to this call');
    });
  };

  /** Also ends the calls under way, which would else take the next test's servers. */
  clear(): void {
    this.waiting = [];
    for (const end of this.running) end();
  }

  private run(handler: Handler, ...[input, exchange]: Parameters<Handler>): ReturnType<Handler> {
    const { api, headers, caller, receivedAt, replyHeaders } = exchange;
    const ended = new AbortController();
    const signal = AbortSignal.any([exchange.signal, ended.signal]);
    const isOpen = () => !ended.signal.aborted && exchange.isOpen();
    return new Promise((resolve, reject) => {
      const end = () => {
        // No client retries this code.
        reject(new UsherError('ABORTED', 'reset() or stop() ended this call'));
        ended.abort();
      };
      this.running.add(end);
      handler(input, {
        api,
        headers,
        caller,
        receivedAt,
        replyHeaders,
        signal,
        isOpen,
        onUnsent: exchange.onUnsent.bind(exchange),
        requestBytes: () => exchange.requestBytes(),
      })
        .finally(() => this.running.delete(end))
        .then(resolve, reject);
    });
  }

  private add(call: CallName | undefined, around: Fault['around']): void {
    if (call !== undefined && !Object.hasOwn(METHODS, call))
      throw new Error(`call must be one of ${Object.keys(METHODS).join(', ')}`);
    this.waiting.push({ method: call && METHODS[call], around });
  }
}
