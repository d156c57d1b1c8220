import { execFileSync } from 'node:child_process';
import path from 'node:path';

export const ROOT = path.join(import.meta.dirname, '..', '..');

/** Runs a program in the checkout, and returns what it printed. It throws if the program fails. */
export const run = (program, args, options) =>
  execFileSync(program, args, { cwd: ROOT, encoding: 'utf8', stdio: ['pipe', 'pipe', 'inherit'], ...options }).trim();
