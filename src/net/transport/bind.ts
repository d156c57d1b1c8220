import { once } from 'node:events';
import type { AddressInfo, Server } from 'node:net';
import { messageOf } from '../../protocol/errors.js';

export interface Binding {
  /** The setting that gave the port, for errors. */
  readonly setting: string;
  /** Undefined for every interface. */
  readonly host: string | undefined;
  /** 0 for any free one. */
  readonly port: number;
}

export class BindError extends Error {
  readonly isPortTaken: boolean;

  constructor(
    readonly setting: string,
    port: number,
    cause: unknown,
  ) {
    super(`${setting}: cannot listen on port ${port}: ${messageOf(cause)}`, { cause });
    this.isPortTaken = (cause as NodeJS.ErrnoException).code === 'EADDRINUSE';
  }
}

/** Listens, and returns the port. */
export async function bind(server: Server, { setting, host, port }: Binding): Promise<number> {
  try {
    await once(server.listen({ host, port, backlog: 4096 }), 'listening');
  } catch (error) {
    throw new BindError(setting, port, error);
  }
  return (server.address() as AddressInfo).port;
}
