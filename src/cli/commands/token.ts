import type { Command } from 'commander';
import { isNamespace } from '../../model/labels.js';
import { hashToken, newToken } from '../../net/tls/tokens.js';
import { quote } from '../../protocol/errors.js';

function makeToken(name: string, { json }: { readonly json?: boolean }): void {
  if (!isNamespace(name)) throw new Error(`${quote(name)} must be up to 63 lower-case letters, digits and '-'`);
  const token = newToken();
  const tokenSha256 = hashToken(token).toString('hex');
  console.log(json ? JSON.stringify({ name, token, tokenSha256 }) : token);
  if (json) return;
  console.error(`
The client sends that token as "authorization: Bearer TOKEN". It is stored nowhere, so keep it now.
Admit it with these Helm values, and change the namespaces and calls to suit:

allocator:
  clients:
    '${name}':
      tokenSha256: ['${tokenSha256}']
      namespaces: [default]
      calls: [Allocate, GetGrant, Confirm, Release]`);
}

export function tokenCommand(command: Command): void {
  command
    .description('Make a token for a client that cannot hold a certificate')
    .argument('<name>', "the client's name, as the log will show it")
    .option('--json', 'print the name, the token and its hash')
    .action(makeToken);
}
