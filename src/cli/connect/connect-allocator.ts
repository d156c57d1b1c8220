import type { Command } from 'commander';
import { messageOf, printable } from '../../protocol/errors.js';
import type { TlsOptions, UsherClient, UsherError } from '../../remote/index.js';
import type { Tunnel } from '../../store/kubernetes/client/port-forward.js';
import {
  addConnectionFlags,
  addressesOf,
  tlsOrDevOf,
  tokenOf,
  withVariables,
  type ConnectionFlags,
} from '../flags/connection-flags.js';
import { causeOfNoConnection } from '../output/hints.js';

export const EXIT_ERROR = 1;
/** No capacity, or no grant. */
export const EXIT_NOTHING = 2;

interface Way {
  readonly address: readonly string[];
  readonly tls: TlsOptions | false;
  readonly tunnel?: Tunnel;
}

export function printJson(value: unknown): void {
  console.log(printable(JSON.stringify(value, undefined, 2)));
}

/** For a command whose output should cover every cluster. */
export function warnOfSilentAddresses({ silentAddresses }: UsherClient): void {
  for (const { address, cause } of silentAddresses)
    console.error(printable(`usher: ${address} did not answer, so any cluster there is left out: ${cause}`));
}

async function wayFor(flags: ConnectionFlags, hasToken: boolean): Promise<Way> {
  if (flags.context === undefined) {
    if (flags.installation !== undefined) throw new Error('--installation needs --context');
    return { address: addressesOf(flags), tls: !flags.plaintext && tlsOrDevOf(flags, hasToken) };
  }
  const { reachInstallation } = await import('./reach-installation.js');
  const { tunnel, tls } = await reachInstallation(flags.context, flags, hasToken);
  return { address: [tunnel.address], tls, tunnel };
}

/** An allocator's own answer can quote the same errors as a failed connection, about its API server or a peer. */
function hintFor({ code, message, hadNoPod }: UsherError, { tunnel }: Way): string | undefined {
  if (code === 'UNIMPLEMENTED') return 'that allocator is Agones, which does not have this call';
  if (code === 'UNAUTHENTICATED') return 'no valid token was given. Pass --token-file, or set USHER_TOKEN';
  if (!hadNoPod) return undefined;
  if (tunnel?.failure)
    return `the port-forward failed, and needs get and create on pods/portforward: ${tunnel.failure}`;
  return causeOfNoConnection(message);
}

/**
 * Makes a command that calls an allocator. `prepare` checks the flags before anything is dialled, and returns what to do
 * with a client. Any failure becomes output and an exit code.
 */
// eslint-disable-next-line @typescript-eslint/no-unnecessary-type-parameters -- Commander does not type its flags.
export function asClientCommand<Flags extends ConnectionFlags>(
  command: Command,
  prepare: (flags: Flags) => Promise<(client: UsherClient) => Promise<void>> | ((client: UsherClient) => Promise<void>),
): void {
  addConnectionFlags(command);
  command.configureOutput({
    outputError(text, write) {
      // Commander has not reached the flag if an earlier one is wrong.
      if (process.argv.includes('--json'))
        printJson({ code: 'INVALID_ARGUMENT', message: text.replace(/^error: /, '').trim(), shortfalls: [] });
      else write(printable(text));
    },
  });
  command.action(async () => {
    const flags = command.opts<Flags>();
    const { UsherClient, UsherError } = await import('../../remote/index.js');
    let localCode = 'INVALID_ARGUMENT';
    let way: Way | undefined;
    let client: UsherClient | undefined;
    try {
      const use = await prepare(flags);
      const connection = withVariables(flags);
      if (connection.context !== undefined) localCode = 'FAILED_PRECONDITION';
      const token = await tokenOf(connection);
      way = await wayFor(connection, token !== undefined);
      // Someone at a terminal wants to hear at once that nothing answers.
      client = new UsherClient({
        address: way.address,
        tls: way.tls,
        token,
        timeoutMs: flags.timeout,
        maxAttempts: 3,
        waitForReady: false,
      });
      await use(client);
    } catch (error) {
      const failure = error instanceof UsherError ? error : undefined;
      const message = messageOf(error);
      const hint = failure && way && hintFor(failure, way);
      if (flags.json)
        printJson({ code: failure?.code ?? localCode, message, hint, shortfalls: failure?.shortfalls ?? [] });
      else
        console.error(
          printable(`usher: ${failure ? `${failure.code}: ` : ''}${message}${hint ? `\nLikely cause: ${hint}` : ''}`),
        );
      process.exitCode = failure?.code === 'NO_CAPACITY' || failure?.code === 'NOT_FOUND' ? EXIT_NOTHING : EXIT_ERROR;
    } finally {
      await client?.close();
      way?.tunnel?.close();
    }
  });
}
