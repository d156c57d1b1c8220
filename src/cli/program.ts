import { Command } from 'commander';
import { agentCommand } from './agent.js';
import { allocateCommand } from './allocate.js';
import { capacityCommand } from './capacity.js';
import { certsCommand } from './certs.js';
import { devCommand } from './dev.js';
import { exitWithError } from './exit.js';
import { grantCommand, releaseCommand } from './grants.js';
import { issuerCommand } from './issuer.js';
import { relayCommand } from './relay.js';
import { serveCommand } from './serve.js';
import { serversCommand } from './servers.js';
import { VERSION } from './version.js';

// Each command imports what it needs only when it runs, so that none pays for another's libraries.
const program = new Command('usher').description('A game-server allocator for Kubernetes').version(VERSION);
serveCommand(program.command('serve'));
devCommand(program.command('dev'));
allocateCommand(program.command('allocate'));
grantCommand(program.command('grant'));
releaseCommand(program.command('release'));
serversCommand(program.command('servers'));
capacityCommand(program.command('capacity'));
certsCommand(program.command('certs'));
issuerCommand(program.command('issuer'));
agentCommand(program.command('agent'));
relayCommand(program.command('relay'));

await program.parseAsync().catch(exitWithError);
