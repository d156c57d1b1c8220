// Lets one setup run at a time in a checkout. It cannot use a library, since none may be installed yet.
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

const LOCK = path.join(import.meta.dirname, '..', '.setup.lock');
const PAUSE_MS = 200;
const PATIENCE_MS = 20 * 60_000;

function tryToTake() {
  try {
    writeFileSync(LOCK, `${process.pid}`, { flag: 'wx' });
    return true;
  } catch (error) {
    if (error.code === 'EEXIST') return false;
    throw error;
  }
}

function removeIfAbandoned() {
  try {
    process.kill(Number(readFileSync(LOCK, 'utf8')), 0);
  } catch (error) {
    if (error.code === 'ESRCH') rmSync(LOCK, { force: true });
  }
}

/** The lock is held until this process ends. */
export async function lockSetup() {
  for (let waitedMs = 0; waitedMs < PATIENCE_MS; waitedMs += PAUSE_MS) {
    removeIfAbandoned();
    if (tryToTake()) {
      process.on('exit', () => rmSync(LOCK, { force: true }));
      return;
    }
    if (waitedMs === 0) console.error(`Waiting for another install or build. If there is none, delete ${LOCK}.`);
    await sleep(PAUSE_MS);
  }
  console.error('That install or build has not ended.');
  process.exit(1);
}
