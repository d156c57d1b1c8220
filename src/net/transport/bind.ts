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

/** Listens, and returns the port. */
export async function bind(server: Server, { setting, host, port }: Binding): Promise<number> {
  try {
    await once(server.listen({ host, port, backlog: 4096 }), 'listening');
  } catch (error) {
    throw new Error(`${setting}: cannot listen on port ${port}: ${messageOf(error)}`, { cause: error });
  }
  return (server.address() as AddressInfo).port;
}
