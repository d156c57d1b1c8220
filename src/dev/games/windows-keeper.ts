// A process that runs one game on Windows, which has neither process groups nor SIGTERM. Whatever the game starts
// joins the keeper's job object, and Windows ends them all with the keeper. Node ends the keeper with `usher dev`.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { kernel32 } from '../../base/windows/kernel32.js';

const CURRENT_PROCESS = -1;
const CTRL_C_EVENT = 0;
const KILL_ON_JOB_CLOSE = 0x2000;
/** Two kinds of a job's information, as on 64-bit Windows: each one's number and size, and where its fields are. */
const LIMITS = { kind: 9, bytes: 144, flagsAt: 16 };
const MEMBERS = { kind: 3, bytes: 65_536, countAt: 4, idsAt: 8, idBytes: 8 };
const MAY_QUERY = 0x1000;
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
const open = kernel32('intptr_t OpenProcess(uint32_t access, int inherit, uint32_t id)');
const close = kernel32('int CloseHandle(intptr_t handle)');
const readExitCode = kernel32('int GetExitCodeProcess(intptr_t process, void *code)');

function othersInJob(): number[] {
  const members = Buffer.alloc(MEMBERS.bytes);
  query(job, MEMBERS.kind, members, MEMBERS.bytes, null);
  const idAt = (_: unknown, index: number) => members.readUInt32LE(MEMBERS.idsAt + index * MEMBERS.idBytes);
  return Array.from({ length: members.readUInt32LE(MEMBERS.countAt) }, idAt).filter((id) => id !== process.pid);
}

/** A handle keeps a process's exit code. There is none for one that has just ended. */
function handlesOf(id: number): unknown[] {
  try {
    return [open(MAY_QUERY, 0, id)];
  } catch {
    return [];
  }
}

function exitCodeOf(handle: unknown): number {
  const code = Buffer.alloc(4);
  readExitCode(handle, code);
  return code.readInt32LE();
}

/** Resolves once the keeper is alone, to the exit code of whatever ended last. */
async function lastExitCode(): Promise<number> {
  let handles: unknown[] = [];
  for (let ids = othersInJob(); ids.length > 0; await sleep(POLL_MS), ids = othersInJob()) {
    for (const handle of handles) close(handle);
    handles = ids.flatMap(handlesOf);
  }
  return handles.map(exitCodeOf).find(Boolean) ?? 0;
}

// A process inherits deafness to Ctrl-C, and would pass that on to the game.
kernel32('int SetConsoleCtrlHandler(void *handler, int add)')(null, 0);
const state = { isStopping: false };
process.on('SIGINT', () => undefined);
process.on('message', () => {
  state.isStopping = true;
  // The keeper has a hidden console of its own, so this reaches only its game.
  kernel32('int GenerateConsoleCtrlEvent(uint32_t event, uint32_t group)')(CTRL_C_EVENT, 0);
});

const [code] = (await once(spawn(process.argv[2] ?? '', { shell: true, stdio: 'inherit' }), 'exit')) as [number | null];
// A batch file that uses `start` succeeds at once, and its game goes on.
// eslint-disable-next-line no-restricted-properties -- This file is a program of its own.
process.exit(code === 0 || state.isStopping ? await lastExitCode() : (code ?? 1));
