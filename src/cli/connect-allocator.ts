import { existsSync } from 'node:fs';
import path from 'node:path';
import type { TlsOptions, UsherClient } from '#client';
import { Option, type Command } from 'commander';
import { printable } from '../allocation/errors.js';
import { DEV_CLIENT, defaultDevCertsDir } from './dev-certificates.js';
import { as, commaSeparated } from './flags.js';
import { DEFAULT_PORT } from './server-settings.js';
import { positiveDuration } from './settings.js';
import { likelyCause } from './tls-hints.js';

const DEV_ADDRESS = `127.0.0.1:${DEFAULT_PORT}`;
export const EXIT_ERROR = 1;
export const EXIT_NO_CAPACITY = 2;

export interface ConnectionFlags {
  readonly address?: string[];
  readonly tlsDir?: string;
  readonly ca?: string;
  readonly cert?: string;
  readonly key?: string;
  readonly serverName?: string;
  readonly plaintext?: boolean;
  readonly timeout?: number;
  readonly json?: boolean;
}

export function addConnectionFlags(command: Command): void {
  command
    .option(
      '-a, --address <host:port>',
      `the allocator (repeatable; default: "usher dev" on ${DEV_ADDRESS})`,
      commaSeparated,
    )
    .option('--tls-dir <dir>', 'a folder with ca.crt, tls.crt and tls.key')
    .option('--ca <file>', "the CA of the server's certificate")
    .option('--cert <file>', 'the client certificate')
    .option('--key <file>', "the client certificate's key")
    .option('--server-name <name>', "the name on the server's certificate, if not the one dialled")
    .addOption(new Option('--plaintext', 'no TLS').conflicts(['tlsDir', 'ca', 'cert', 'key', 'serverName']))
    .option('--timeout <duration>', 'the deadline (default: 30s, plus any wait)', as(positiveDuration))
    .option('--json', 'print JSON, also for a failed call');
}

function tlsOptions({ address, tlsDir, ca, cert, key, serverName }: ConnectionFlags): TlsOptions {
  const devDir = path.join(defaultDevCertsDir(), 'clients', DEV_CLIENT);
  const isLoopback = (address ?? []).every((each) => /^(?:127\.[\d.]+|localhost|\[::1\]):/.test(each));
  const isDev = isLoopback && [tlsDir, ca, cert, key].every((flag) => flag === undefined) && existsSync(devDir);
  const file = (name: string | undefined) => (name === undefined ? undefined : { file: name });
  return { dir: isDev ? devDir : tlsDir, ca: file(ca), cert: file(cert), key: file(key), serverName };
}

export function printJson(value: unknown): void {
  const json = JSON.stringify(value, (_key, part: unknown) => (typeof part === 'bigint' ? String(part) : part), 2);
  console.log(printable(json));
}

/** Runs `use` with a client, and turns a failure into output and an exit code. */
export async function withAllocator(
  flags: ConnectionFlags,
  use: (client: UsherClient) => Promise<void>,
): Promise<void> {
  const { UsherClient, UsherError } = await import('#client');
  const tls = !flags.plaintext && tlsOptions(flags);
  let client: UsherClient | undefined;
  try {
    // Someone at a terminal wants to hear at once that nothing answers.
    const patience = { timeoutMs: flags.timeout, maxAttempts: 3, waitForReady: false };
    client = new UsherClient({ address: flags.address ?? DEV_ADDRESS, tls, ...patience });
    await use(client);
  } catch (error) {
    if (!(error instanceof UsherError)) throw error;
    const { code, message, shortfalls } = error;
    const hasCertificate = tls && (tls.cert !== undefined || existsSync(path.join(tls.dir ?? '\0', 'tls.crt')));
    const hint =
      client?.status.state === 'down' ? likelyCause(message, { usesTls: Boolean(tls), hasCertificate }) : undefined;
    if (flags.json) printJson({ code, message, hint, shortfalls });
    else console.error(printable(`usher: ${code}: ${message}${hint ? `\nLikely cause: ${hint}` : ''}`));
    process.exitCode = code === 'NO_CAPACITY' ? EXIT_NO_CAPACITY : EXIT_ERROR;
  } finally {
    client?.close();
  }
}
