import { existsSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { Option, type Command } from 'commander';
import { DEV_CLIENT, defaultDevCertsDir } from '../../app/parts/dev-certificates.js';
import { DEFAULT_PORT } from '../../app/settings/server-settings.js';
import { boolean, positiveDuration } from '../../app/settings/settings.js';
import type { TlsOptions } from '../../remote/index.js';
import { as, commaSeparated } from './flags.js';

const DEV_ADDRESS = `127.0.0.1:${DEFAULT_PORT}`;
const TLS_FLAGS = ['tlsDir', 'ca', 'cert', 'key', 'serverName'] as const;

export interface ConnectionFlags {
  readonly address?: string[] | undefined;
  readonly context?: string | undefined;
  readonly installation?: string | undefined;
  readonly tlsDir?: string | undefined;
  readonly ca?: string | undefined;
  readonly cert?: string | undefined;
  readonly key?: string | undefined;
  readonly serverName?: string | undefined;
  readonly tokenFile?: string | undefined;
  readonly plaintext?: boolean | undefined;
  readonly timeout?: number;
  readonly json?: boolean;
}

export function addConnectionFlags(command: Command): void {
  command
    .optionsGroup('Connection:')
    .option(
      '-a, --address <host:port>',
      `the allocator (repeatable; default: "usher dev" on ${DEV_ADDRESS})`,
      commaSeparated,
    )
    .addOption(
      new Option(
        '--context <name>',
        "reach the chart's allocator through this kubeconfig context, with its client Secret",
      ).conflicts('address'),
    )
    .addOption(
      new Option('--installation <namespace[/release]>', 'with --context, where the chart is installed').conflicts(
        'address',
      ),
    )
    .option('--tls-dir <dir>', 'a folder with ca.crt, tls.crt and tls.key')
    .option('--ca <file>', "the CA of the server's certificate")
    .option('--cert <file>', 'the client certificate')
    .option('--key <file>', "the client certificate's key")
    .option('--server-name <name>', "the name on the server's certificate, if not the one dialled")
    .option('--token-file <file>', 'holds a token, in place of a client certificate; or set USHER_TOKEN')
    .addOption(new Option('--plaintext', 'no TLS').conflicts([...TLS_FLAGS]))
    .option('--timeout <duration>', 'the deadline (default: 30s, plus any wait)', as(positiveDuration))
    .option('--json', 'print JSON, also for an error')
    .addHelpText('after', '\nThe flags from --address to --plaintext are also variables: --tls-dir is USHER_TLS_DIR.');
}

export const variable = (flag: string) =>
  (process.env[`USHER_${flag.replace(/[A-Z]/g, '_$&').toUpperCase()}`]?.trim() ?? '') || undefined;

/** A flag wins over its variable, and over the variables that it could not be used with. */
export function withVariables(flags: ConnectionFlags): ConnectionFlags {
  // The variables describe some other way in.
  if (flags.context !== undefined) return { installation: variable('installation'), ...flags };
  const address = variable('address');
  const context = flags.address ? undefined : variable('context');
  if (address && context) throw new Error('USHER_ADDRESS and USHER_CONTEXT are both set; unset one');
  const isPlaintext = boolean.parse(variable('plaintext') ?? 'false');
  if (isPlaintext === undefined) throw new Error(`USHER_PLAINTEXT must be ${boolean.hint}`);
  return {
    address: address ? commaSeparated(address) : undefined,
    context,
    tokenFile: variable('tokenFile'),
    installation: context && variable('installation'),
    plaintext: isPlaintext && TLS_FLAGS.every((name) => flags[name] === undefined),
    ...(flags.tlsDir === undefined && Object.fromEntries(TLS_FLAGS.map((name) => [name, variable(name)]))),
    ...flags,
  };
}

/** No flag takes the token itself, since other users can see a command's arguments. */
export async function tokenOf({ tokenFile, context }: ConnectionFlags): Promise<string | undefined> {
  if (tokenFile === undefined) return context === undefined ? variable('token') : undefined;
  const { decodeText } = await import('../../base/parsing/text.js');
  return decodeText(readFileSync(tokenFile));
}

/** A bare port is one on this machine. */
export const addressesOf = ({ address = [DEV_ADDRESS] }: ConnectionFlags): string[] =>
  address.map((each) => each.replace(/^:?(\d+)$/, '127.0.0.1:$1'));

/** Only what the flags name. */
export function tlsOf({ tlsDir, ca, cert, key, serverName }: ConnectionFlags): TlsOptions {
  const file = (name: string | undefined) => (name === undefined ? undefined : { file: name });
  return { dir: tlsDir, ca: file(ca), cert: file(cert), key: file(key), serverName };
}

/** With no certificates given, an address on this machine is taken for `usher dev`. */
export function tlsOrDevOf(flags: ConnectionFlags, hasToken: boolean): TlsOptions {
  const tls = tlsOf(flags);
  const devDir = path.join(defaultDevCertsDir(), 'clients', DEV_CLIENT);
  const isLoopback = addressesOf(flags).every((each) => /^(?:127\.[\d.]+|localhost|\[::1\]):/.test(each));
  const isDev =
    isLoopback && [tls.dir, tls.ca, tls.cert, tls.key].every((each) => each === undefined) && existsSync(devDir);
  if (!isDev) return tls;
  return hasToken ? { ...tls, ca: { file: path.join(devDir, 'ca.crt') } } : { ...tls, dir: devDir };
}
