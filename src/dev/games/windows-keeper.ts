// A process that runs one game on Windows, which has neither process groups nor SIGTERM. Whatever the game starts
// joins the keeper's job object, and Windows ends them all with the keeper. Node ends the keeper with `usher dev`.
import { spawn } from 'node:child_process';
import { kernel32 } from '../../base/windows/kernel32.js';

const CURRENT_PROCESS = -1;
const CTRL_C_EVENT = 0;
const KILL_ON_JOB_CLOSE = 0x2000;
/** Two kinds of a job's information, as on 64-bit Windows: each one's number and size, and where one field is. */
const LIMITS = { kind: 9, bytes: 144, flagsAt: 16 };
const ACCOUNTS = { kind: 1, bytes: 48, activeProcessesAt: 40 };
const POLL_MS = 100;

const job = kernel32('intptr_t CreateJobObjectW(void *security, void *name)')(null, null);
const limits = Buffer.alloc(LIMITS.bytes);
limits.writeUInt32LE(KILL_ON_JOB_CLOSE, LIMITS.flagsAt);
kernel32('int SetInformationJobObject(intptr_t job, int kind, void *value, uint32_t bytes)')(
  job,
  LIMITS.kind,
  limits,
  LIMITS.bytes,
);
kernel32('int AssignProcessToJobObject(intptr_t job, intptr_t process)')(job, CURRENT_PROCESS);
const query = kernel32(
  'int QueryInformationJobObject(intptr_t job, int kind, void *value, uint32_t bytes, void *length)',
);

function isAlone(): boolean {
  const accounts = Buffer.alloc(ACCOUNTS.bytes);
  query(job, ACCOUNTS.kind, accounts, ACCOUNTS.bytes, null);
  return accounts.readUInt32LE(ACCOUNTS.activeProcessesAt) <= 1;
}

// A process inherits deafness to Ctrl-C, and would pass that on to the game.
kernel32('int SetConsoleCtrlHandler(void *handler, int add)')(null, 0);
let isStopping = false;
process.on('SIGINT', () => undefined);
process.on('message', () => {
  isStopping = true;
  // The keeper has a hidden console of its own, so this reaches only its game.
  kernel32('int GenerateConsoleCtrlEvent(uint32_t event, uint32_t group)')(CTRL_C_EVENT, 0);
});

spawn(process.argv[2] ?? '', { shell: true, stdio: 'inherit' }).on('exit', (code) => {
  // A batch file that uses `start` succeeds at once, and its game goes on.
  setInterval(() => {
    // eslint-disable-next-line no-restricted-properties -- This file is a program of its own.
    if ((code !== 0 && !isStopping) || isAlone()) process.exit(code ?? 1);
  }, POLL_MS);
});
