import { existsSync, readdirSync } from 'node:fs';
import path from 'node:path';
import type { Command } from 'commander';
import { LOOPBACK_NAMES } from '../../app/settings/server-settings.js';
import { integer, isCertificateName } from '../../app/settings/settings.js';
import type { CertificateFolder } from '../../net/tls/certificate-folder.js';
import { quote } from '../../protocol/errors.js';
import { as, commaSeparated } from '../flags/flags.js';

interface Flags {
  readonly dir: string;
  readonly server?: string[];
  readonly client?: string[];
  readonly days: number;
  readonly force?: boolean;
}

interface Wishes {
  /** The server's, if it gets a certificate. */
  readonly names: string[] | undefined;
  readonly client: readonly string[];
}

/** On Windows and macOS, names that differ only in case share a folder. A folder may be copied there from anywhere. */
function checkFolderNames(wanted: readonly string[], present: readonly string[]): void {
  const folded = (name: string) => name.normalize().toLowerCase();
  for (const name of wanted) {
    if (/^(?:con|prn|aux|nul|(?:com|lpt)[\d¹²³]) *(?:\.|$)|[. ]$/i.test(name))
      throw new Error(`--client: ${quote(name)} cannot be a folder's name on Windows`);
    const twin = [...wanted, ...present].find((other) => other !== name && folded(other) === folded(name));
    if (twin !== undefined)
      throw new Error(`--client: ${quote(name)} and ${quote(twin)} would share a folder on Windows and macOS`);
  }
}

/** What was asked for, once it is known to be well formed. */
function wishesIn(asked: Flags): Wishes {
  const { server, client = [] } = asked.server || asked.client ? asked : { server: LOOPBACK_NAMES, client: ['client'] };
  const names = server?.map((name) => name.toLowerCase());
  const badName = names?.find((name) => !isCertificateName(name));
  if (badName !== undefined) throw new Error(`--server: ${quote(badName)} is neither a DNS name nor an IP address`);
  const badClient = client.find((name) => !/^[\p{L}\p{N}][\p{L}\p{M}\p{N} ._@-]{0,63}$/u.test(name));
  if (badClient !== undefined) {
    throw new Error(`--client: ${quote(badClient)} must be 1 to 64 letters, digits, spaces, '.', '_', '@' or '-'`);
  }
  return { names, client };
}

function issueInto(folder: CertificateFolder, { names, client }: Wishes, { dir, days, force }: Flags): void {
  const clientsDir = folder.clientDir('');
  checkFolderNames(client, existsSync(clientsDir) ? readdirSync(clientsDir) : []);

  const orders = [
    ...(names ? [{ into: folder.serverDir, role: 'server' as const, commonName: 'usher', names }] : []),
    ...[...new Set(client)].map((name) => ({
      into: folder.clientDir(name),
      role: 'client' as const,
      commonName: name,
    })),
  ];
  const taken = orders.map(({ into }) => path.join(into, 'tls.key')).filter(existsSync);
  if (taken.length > 0 && !force)
    throw new Error(`nothing was written: ${taken.join(', ')} would be lost; add --force`);

  const hadCa = folder.hasCa;
  for (const order of orders) folder.issueInto(order.into, { ...order, days });
  console.log(
    `${hadCa ? 'Used' : 'Created'} the CA in ${dir} (keep ca.key private). CLIENT_CA_DIR is ${folder.clientCaDir}`,
  );
  for (const order of orders) {
    const verb = taken.includes(path.join(order.into, 'tls.key')) ? 'Replaced' : 'Issued';
    const what =
      'names' in order
        ? `the server certificate for ${order.names.join(', ')}. TLS_DIR is`
        : `client ${order.commonName} in`;
    console.log(`${verb} ${what} ${order.into}`);
  }
}

async function issueCertificates(flags: Flags): Promise<void> {
  const wishes = wishesIn(flags);
  const { CertificateFolder } = await import('../../net/tls/certificate-folder.js');
  const folder = new CertificateFolder(flags.dir);
  await folder.exclusively(() => {
    issueInto(folder, wishes, flags);
  });
}

export function certsCommand(command: Command): void {
  command
    .description('Issue a CA, a server certificate and client certificates')
    .option('--dir <dir>', 'where they go; a CA that is already there is used', 'certs')
    .option('--server <names>', "the server's DNS names and IP addresses (repeatable)", commaSeparated)
    .option('--client <name>', 'a client to issue a certificate for (repeatable)', commaSeparated)
    .option('--days <days>', 'how long they are valid; the CA lasts ten years', as(integer(1, 3650)), 365)
    .option('--force', "replace existing server or client keys; never the CA's")
    .addHelpText('after', '\nWith neither --server nor --client, it issues one of each, for use on loopback.')
    .action(issueCertificates);
}
