import type { EventEmitter } from 'node:events';
import { readFileSync } from 'node:fs';
import net, { type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../../protocol/errors.js';

const CONNECT_TIMEOUT_MS = 2000;
export const RETRY_MS = 250;
/** How long a call waits for an agent that is restarting. */
const PATIENCE_MS = 60_000;

export const isShutdownPath = (path = ''): boolean => /\/shutdown$/i.test(path);

/**
 * Runs a call with a signal that ends its wait for the agent. A game that gives up may call again, so its first call
 * must not run later. Shutdown is the exception, because a game may exit straight after it.
 */
export async function patiently<T>(
  game: EventEmitter,
  path: string | undefined,
  call: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const waiting = new AbortController();
  const giveUp = () => {
    waiting.abort();
  };
  const timer = setTimeout(giveUp, PATIENCE_MS);
  if (!isShutdownPath(path)) game.once('close', giveUp);
  try {
    return await call(waiting.signal);
  } finally {
    clearTimeout(timer);
  }
}

function causeOf(error: unknown): string {
  const isUnknownName = (error as NodeJS.ErrnoException).syscall === 'getaddrinfo';
  const hint = isUnknownName ? '; a Pod on the host network needs dnsPolicy: ClusterFirstWithHostNet' : '';
  return messageOf(error) + hint;
}

export interface UpstreamSetup {
  readonly host: string;
  readonly sourceAddress: string | undefined;
  readonly tokenFile: string;
  readonly log: (message: string, cause?: string) => void;
}

/** The way to this node's agent. */
export class Upstream {
  private needsToken = false;
  private isDown = false;

  constructor(private readonly setup: UpstreamSetup) {}

  /** The token travels in plaintext, so it is sent only to an agent that cannot tell this Pod by its address. */
  credentials(): { authorization?: string } {
    try {
      return this.needsToken ? { authorization: `Bearer ${readFileSync(this.setup.tokenFile, 'utf8').trim()}` } : {};
    } catch {
      return {};
    }
  }

  /** The agent refused a call that carried `sent`. Returns whether a token may help. */
  challenged(sent: { authorization?: string }): boolean {
    this.needsToken = true;
    return sent.authorization === undefined && this.credentials().authorization !== undefined;
  }

  /** Keeps trying until `signal` is aborted, and then rejects with the last cause. */
  async connect(port: number, signal: AbortSignal): Promise<Socket> {
    for (;;) {
      try {
        const socket = await this.dial(port);
        if (this.isDown) this.setup.log('reached the agent');
        this.isDown = false;
        return socket;
      } catch (error) {
        const message = `cannot reach the agent at ${this.setup.host}:${port}`;
        if (!this.isDown) this.setup.log(message, causeOf(error));
        this.isDown = true;
        await sleep(RETRY_MS);
        if (signal.aborted) throw new Error(`${message}: ${messageOf(error)}`, { cause: error });
      }
    }
  }

  private dial(port: number): Promise<Socket> {
    const { host, sourceAddress } = this.setup;
    return new Promise((resolve, reject) => {
      // Keep-alive probes find out about an agent that vanished without closing.
      const options = { host, port, noDelay: true, keepAlive: true, keepAliveInitialDelay: 1000 };
      const socket = net.connect({ ...options, ...(sourceAddress && { localAddress: sourceAddress }) });
      const timer = setTimeout(() => socket.destroy(new Error('no answer')), CONNECT_TIMEOUT_MS);
      socket.on('error', reject).once('close', () => {
        clearTimeout(timer);
      });
      socket.once('connect', () => {
        clearTimeout(timer);
        resolve(socket);
      });
    });
  }
}
