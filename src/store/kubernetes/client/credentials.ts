import type { RequestOptions } from 'node:https';
import { isDeepStrictEqual } from 'node:util';

export interface Credentials {
  /** A list is sent as one header line for each value. */
  readonly headers: Readonly<Record<string, string | string[]>>;
  readonly tls: Pick<RequestOptions, 'ca' | 'cert' | 'key' | 'servername' | 'rejectUnauthorized'>;
  /** In milliseconds since 1970. */
  readonly expiresAt?: number | undefined;
  /** To be called if the API server answers 401 to these. */
  readonly refused?: (() => void) | undefined;
}

export interface Connection {
  readonly server: URL;
  readonly proxy?: URL | undefined;
  /** The CA that the API server's certificate must come from, in PEM. Empty for the system's roots. */
  authority(): string;
  /** Read afresh on every call, because tokens and certificates rotate. */
  credentials(): Promise<Credentials>;
}

/** Whether it is worth repeating, with `next`, a request that was refused with `last`. */
export const haveChanged = (last: Credentials, next: Credentials): boolean =>
  !isDeepStrictEqual([last.headers, last.tls], [next.headers, next.tls]);
