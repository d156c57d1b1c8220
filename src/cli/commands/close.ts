import type { Command } from 'commander';
import { printable, quote } from '../../protocol/errors.js';
import type { ClosedServer } from '../../remote/index.js';
import { asClientCommand, EXIT_NOTHING, printJson, warnOfSilentAddresses } from '../connect/connect-allocator.js';
import type { ConnectionFlags } from '../flags/connection-flags.js';

interface Flags extends ConnectionFlags {
  readonly namespace: string;
  readonly node?: string;
  readonly undo?: boolean;
}

function describe(servers: readonly ClosedServer[], { namespace, node, undo }: Flags, name = ''): string {
  const wanted = node === undefined ? `is named ${quote(name)}` : `is on the Node ${quote(node)}`;
  if (servers.length === 0) return `No GameServer in namespace ${namespace} ${wanted}. Nothing was changed.`;
  const lines = servers.map(({ gameServerName }) => `${gameServerName} is ${undo ? 'open' : 'closed'}.`);
  if (node !== undefined && !undo) lines.push(`To keep new servers off that Node too, run: kubectl cordon ${node}`);
  return lines.join('\n');
}

export function closeCommand(command: Command): void {
  command
    .description('Send no more players to a server, or to the servers on a Node. Their matches go on')
    .argument('[server]', "the GameServer's name")
    .option('-n, --namespace <name>', "the servers' namespace", 'default')
    .option('--node <name>', 'all the servers that are on this Node now')
    .option('--undo', 'open them again');
  asClientCommand(command, (flags: Flags) => {
    const [gameServerName] = command.args;
    const { namespace, node: nodeName, undo } = flags;
    if (Boolean(gameServerName) === Boolean(nodeName)) throw new Error("give either a server's name or --node");
    return async (client) => {
      const servers = await client.closeServers({ namespace, gameServerName, nodeName, undo });
      warnOfSilentAddresses(client);
      if (flags.json) printJson({ servers });
      else console.log(printable(describe(servers, flags, gameServerName)));
      if (servers.length === 0) process.exitCode = EXIT_NOTHING;
    };
  });
  command.addHelpText('after', '\nExit codes: 0 done, 2 there is no such server, 1 any error.');
}
