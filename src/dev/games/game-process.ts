import { spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import split2 from 'split2';
import { MAX_TIMER_MS } from '../../base/parsing/duration.js';
import { groupsIn, signalSession } from './session.js';

const IS_WINDOWS = process.platform === 'win32';
const POLL_MS = 100;
/** A lone CR ends a line of a progress bar. At the end of a chunk, it may be half of a CRLF. */
const LINE_END = /\r?\n|\r(?!$)/;
const DROP_HUGE_LINES = { maxLength: 1024 * 1024, skipOverflow: true };

/**
 * Runs the command beside a guard that waits on a pipe from this process. The pipe closes however this process ends,
 * even by SIGKILL, and the guard then kills the whole session. It kills its own group even if Node cannot start.
 */
const GUARDED = `(trap '' TERM; read -r _ <&3; NODE_OPTIONS= "$1" "$2" $$; kill -KILL 0) >/dev/null 2>&1 & exec sh -c "$0" 3<&-`;

const KILLER = fileURLToPath(new URL('kill-session.js', import.meta.url));
const KEEPER = fileURLToPath(new URL('windows-keeper.js', import.meta.url));

/** cmd would take the slash in ./game for the start of a flag. */
const forCmd = (command: string): string =>
  command.replace(/^\s*(?:"[^"]*"|\S+)/, (program) => program.replaceAll('/', '\\'));

export interface Launch {
  /** For the shell. */
  readonly command: string;
  readonly cwd: string;
  readonly env: NodeJS.ProcessEnv;
}

/** One run of a game's command, with whatever that starts. */
export class GameProcess {
  /** Resolves to how it ended, such as "exit code 1". */
  readonly ended: Promise<string>;
  private hurry: (() => void) | undefined;
  private readonly child: ChildProcess;
  private readonly outputEnded: Promise<unknown>;

  constructor({ command, ...options }: Launch, onLine: (line: string) => void) {
    const child = (this.child = IS_WINDOWS
      ? spawn(process.execPath, [KEEPER, forCmd(command)], {
          ...options,
          windowsHide: true,
          stdio: ['ignore', 'pipe', 'pipe', 'ipc'],
        })
      : spawn('/bin/sh', ['-c', GUARDED, command, process.execPath, KILLER], {
          ...options,
          detached: true,
          stdio: ['ignore', 'pipe', 'pipe', 'pipe'],
        }));
    this.ended = new Promise((resolve) => {
      child.on('error', ({ message }) => {
        resolve(message);
      });
      child.on('exit', (code, signal) => {
        resolve(signal ?? `exit code ${code ?? 0}`);
      });
    });
    const outputs = [child.stdout, child.stderr].flatMap(
      (output) => output?.pipe(split2(LINE_END, String, DROP_HUGE_LINES)) ?? [],
    );
    this.outputEnded = Promise.allSettled(outputs.map((lines) => once(lines.on('data', onLine), 'end')));
  }

  get hasSucceeded(): boolean {
    return this.child.exitCode === 0;
  }

  /** Ends the wait of `stop`. */
  cutShort(): void {
    this.hurry?.();
  }

  async stop(graceMs: number): Promise<void> {
    const waiting = new AbortController();
    this.signal('SIGTERM');
    await Promise.race([
      this.gone(waiting.signal),
      sleep(Math.min(graceMs, MAX_TIMER_MS), undefined, { ref: false }),
      new Promise<void>((resolve) => (this.hurry = resolve)),
    ]);
    waiting.abort();
    this.signal('SIGKILL');
    await this.ended;
    for (const stream of this.child.stdio) stream?.destroy();
  }

  /** The command may be only a wrapper, so its game has gone once all output has ended and only the guard is left. */
  private async gone(signal: AbortSignal): Promise<void> {
    await Promise.all([this.ended, this.outputEnded]);
    const { pid } = this.child;
    while (pid !== undefined && !signal.aborted && groupsIn(pid).length > 1) await sleep(POLL_MS);
  }

  private signal(signal: 'SIGTERM' | 'SIGKILL'): void {
    const { pid } = this.child;
    if (pid === undefined) return;
    // The guard keeps the session, and so its number, until the SIGKILL.
    if (!IS_WINDOWS) signalSession(pid, signal);
    else if (signal === 'SIGKILL') this.child.kill();
    else this.child.send(signal, () => undefined);
  }
}
