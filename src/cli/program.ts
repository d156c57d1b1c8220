import { setImmediate as nextTurn } from 'node:timers/promises';
import { Command } from 'commander';
import { VERSION } from '../base/version.js';
import { agentCommand } from './commands/agent.js';
import { allocateCommand } from './commands/allocate.js';
import { capacityCommand } from './commands/capacity.js';
import { certsCommand } from './commands/certs.js';
import { checkCommand } from './commands/check.js';
import { closeCommand } from './commands/close.js';
import { describeCommand } from './commands/describe.js';
import { devCommand } from './commands/dev.js';
import { grantCommand, releaseCommand } from './commands/grants.js';
import { issuerCommand } from './commands/issuer.js';
import { joinCommand } from './commands/join.js';
import { relayCommand } from './commands/relay.js';
import { serveCommand } from './commands/serve.js';
import { serversCommand } from './commands/servers.js';
import { tokenCommand } from './commands/token.js';
import { exitWithError } from './exit.js';

// Each command imports what it needs only when it runs, so that none pays for another's libraries.
const program = new Command('usher').description('A game-server allocator for Kubernetes').version(VERSION);
serveCommand(program.command('serve'));
devCommand(program.command('dev'));
allocateCommand(program.command('allocate'));
grantCommand(program.command('grant'));
releaseCommand(program.command('release'));
serversCommand(program.command('servers'));
describeCommand(program.command('describe'));
closeCommand(program.command('close'));
capacityCommand(program.command('capacity'));
checkCommand(program.command('check'));
joinCommand(program.command('join'));
certsCommand(program.command('certs'));
tokenCommand(program.command('token'));
issuerCommand(program.command('issuer'));
agentCommand(program.command('agent'));
relayCommand(program.command('relay'));

// Two turns of the event loop have a look for signals between them, so one that came while loading is handled first.
nextTurn()
  .then(() => nextTurn())
  .then(() => program.parseAsync())
  .catch(exitWithError);
