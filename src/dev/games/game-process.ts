import { spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { MAX_TIMER_MS } from '../../base/parsing/duration.js';

const IS_WINDOWS = process.platform === 'win32';

/**
 * Runs the command beside a guard that waits on a pipe from this process. The pipe closes however this process ends,
 * even by SIGKILL, and the guard then kills the whole process group.
 */
const GUARDED = `(trap '' TERM; read -r _ <&3; kill -KILL 0) >/dev/null 2>&1 & exec sh -c "$0" 3<&-`;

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
      : spawn('/bin/sh', ['-c', GUARDED, command], {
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
    const outputs = [child.stdout, child.stderr].flatMap((input) =>
      input ? [createInterface({ input, crlfDelay: Infinity })] : [],
    );
    this.outputEnded = Promise.allSettled(outputs.map((lines) => once(lines.on('line', onLine), 'close')));
  }

  get hasSucceeded(): boolean {
    return this.child.exitCode === 0;
  }

  /** Ends the wait of `stop`. */
  cutShort(): void {
    this.hurry?.();
  }

  /** The command may be only a wrapper, so the end of all output is what shows that its game has gone. */
  async stop(graceMs: number): Promise<void> {
    this.signal('SIGTERM');
    await Promise.race([
      Promise.all([this.ended, this.outputEnded]),
      sleep(Math.min(graceMs, MAX_TIMER_MS), undefined, { ref: false }),
      new Promise<void>((resolve) => (this.hurry = resolve)),
    ]);
    this.signal('SIGKILL');
    await this.ended;
    for (const stream of this.child.stdio) stream?.destroy();
  }

  private signal(signal: 'SIGTERM' | 'SIGKILL'): void {
    const { pid } = this.child;
    if (pid === undefined) return;
    try {
      // The guard keeps the group, and so its number, until the SIGKILL.
      if (!IS_WINDOWS) process.kill(-pid, signal);
      else if (signal === 'SIGKILL') this.child.kill();
      else this.child.send(signal, () => undefined);
    } catch {
      // The group is gone already.
    }
  }
}
