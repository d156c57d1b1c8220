import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import os from 'node:os';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

export const ROOT = path.join(import.meta.dirname, '..', '..');
export const USHER = path.join(ROOT, 'dist', 'cli', 'main.js');
/** No test needs a public CA, and parsing Node's built-in list of them is a fifteenth of a start. */
export const USE_SYSTEM_CAS = '--use-openssl-ca';

const children = new Set();
const folders = [];

function killAll() {
  for (const child of children) child.kill('SIGKILL');
}
function removeFolders() {
  for (const folder of folders.splice(0)) fs.rmSync(folder, { recursive: true, force: true, maxRetries: 3 });
}
export const cleanUpAtOnce = () => (killAll(), removeFolders());
process.on('exit', cleanUpAtOnce);

export async function cleanUp() {
  killAll();
  await Promise.all([...children].map((child) => child.exited));
  removeFolders();
}

export function tempDir(parent = os.tmpdir()) {
  const folder = fs.mkdtempSync(path.join(parent, 'usher-'));
  folders.push(folder);
  return folder;
}

/** Writes files, by relative path, into a folder. */
export function writeFiles(files, dir = tempDir()) {
  fs.mkdirSync(dir, { recursive: true });
  for (const [name, content] of Object.entries(files)) {
    fs.mkdirSync(path.dirname(path.join(dir, name)), { recursive: true });
    fs.writeFileSync(path.join(dir, name), content);
  }
  return dir;
}

function track(child) {
  children.add(child);
  child.exited = once(child, 'close').then(([code]) => (children.delete(child), code));
  child.stop = (signal = 'SIGKILL') => (child.kill(signal), child.exited);
  return child;
}

/** Starts a process that ends with this one at the latest. Its output goes to a file. */
export function launch(command, args, { ipc, ...options } = {}) {
  const file = path.join(tempDir(), 'log');
  const log = fs.openSync(file, 'a');
  const child = track(spawn(command, args, { stdio: ['ignore', log, log, ...(ipc ? ['ipc'] : [])], ...options }));
  fs.closeSync(log);
  child.output = () => fs.readFileSync(file, 'utf8');
  return child;
}

/** Runs a program to its end. */
export async function run(command, args, { input, ...options } = {}) {
  const child = track(spawn(command, args, options));
  child.stdin.on('error', () => {}).end(input);
  const text = async (stream) => Buffer.concat(await stream.toArray()).toString();
  const [stdout, stderr, code] = await Promise.all([text(child.stdout), text(child.stderr), child.exited]);
  return { code, stdout, stderr };
}

/** Runs a program that must succeed, and returns what it printed. */
export async function succeed(command, args, options) {
  const { code, stdout, stderr } = await run(command, args, options);
  if (code !== 0)
    throw new Error(`${path.basename(command)} ${args.join(' ')} exited with ${code}:\n${stderr}${stdout}`);
  return stdout;
}

/** For work that only computes. It gives way to tests that run beside it, and wait for timers. */
export const LOW_PRIORITY = 10;

export const succeedInBackground = (command, args, options) =>
  succeed('nice', ['-n', `${LOW_PRIORITY}`, command, ...args], options);

/** Resolves to the first truthy result. It asks less often as time goes on, to leave the processor to other tests. */
export async function until(what, check, seconds = 30, everyMs) {
  const begun = Date.now();
  const pauseMs = () => everyMs ?? Math.min(250, 25 + (Date.now() - begun) / 10);
  for (const end = begun + seconds * 1000; Date.now() < end; await sleep(pauseMs())) {
    const result = await check();
    if (result) return result;
  }
  throw new Error(`timed out waiting for ${what}`);
}

/** Like `until`, but fails at once, with the output, if the process has ended. */
export const untilRunning = (child, what, check, seconds = 60) =>
  until(
    what,
    () => {
      if (child.exitCode !== null)
        throw new Error(`${what}: exit code ${child.exitCode}\n${child.output().slice(-2000)}`);
      return check();
    },
    seconds,
  );

// Each of Vitest's workers has ports of its own, below those of `usher dev`'s games and of outgoing connections. So
// nothing takes a port between now and its use.
const PORTS_EACH = 800;
const firstPort = 10_000 + PORTS_EACH * (Number(process.env.VITEST_POOL_ID ?? 0) % 12);
let portsTried = Math.floor(Math.random() * PORTS_EACH);

export async function freePort() {
  for (let tries = 0; tries < PORTS_EACH; tries++) {
    const server = net.createServer().listen(firstPort + (portsTried++ % PORTS_EACH), '127.0.0.1');
    try {
      await once(server, 'listening');
      const { port } = server.address();
      await once(server.close(), 'close');
      return port;
    } catch {
      // Taken; try the next.
    }
  }
  throw new Error('no free port');
}

export const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));

/** Makes `count` calls, `callers` at a time. */
export async function inTurn(count, callers, call) {
  const results = [];
  let next = 0;
  const caller = async () => {
    while (next < count) {
      const index = next++;
      results[index] = await call(index);
    }
  };
  await Promise.all(times(callers, caller));
  return results;
}

/** Makes `count` calls at even intervals, whether or not earlier ones have been answered. */
export const atRate = (count, perSecond, call) =>
  Promise.all(times(count, (index) => sleep((index * 1000) / perSecond, index).then(call)));

export function countBy(items, keyOf = (item) => item) {
  const counts = {};
  for (const item of items) counts[keyOf(item)] = (counts[keyOf(item)] ?? 0) + 1;
  return counts;
}
