// What the suite takes from the checkout of Agones that holds the chart: its Go clientset, and its examples.
import fs from 'node:fs';
import path from 'node:path';
import { onPath } from '../../../scripts/tools.js';
import { countBy, launch, ROOT, succeed, tempDir, untilRunning } from '../../support/processes.js';
import { flags } from './cluster.js';

const SOURCE = flags.agonesChart && path.resolve(flags.agonesChart, '../../..');

export const canBuildClientset = Boolean(
  SOURCE && fs.existsSync(path.join(SOURCE, 'vendor/modules.txt')) && onPath('go').length > 0,
);

/** Every file with a GameServerAllocation in the examples folder, by its path there. */
export function allocationExamples() {
  const dir = path.join(SOURCE, 'examples');
  const files = fs.readdirSync(dir, { recursive: true }).filter((file) => /\.ya?ml$/.test(file));
  return Object.fromEntries(
    files
      .map((file) => [file, path.join(dir, file)])
      .filter(([, file]) => /^kind: *"?GameServerAllocation"?$/m.test(fs.readFileSync(file, 'utf8'))),
  );
}

/** Builds ../go-clientset offline, and resolves to the program's path. */
export async function buildClientset() {
  const program = path.join(tempDir(), 'clientset');
  const env = { ...process.env, GOTOOLCHAIN: 'local', GOPROXY: 'off', CGO_ENABLED: '0' };
  const main = path.join(ROOT, 'test/e2e/go-clientset/main.go');
  await succeed('go', ['build', '-mod=vendor', '-o', program, main], { cwd: SOURCE, env });
  return program;
}

export const tallyOf = (calls) => ({
  results: countBy(calls, ({ result }) => result),
  repeated: calls.filter(({ attempts }) => attempts > 1).length,
  slowestMs: Math.max(...calls.map(({ ms }) => ms)),
});

/** Calls ten times a second. `calls` gives those that have ended so far, and `finish` resolves to all. */
export function startClientset(program, allocation) {
  const args = ['-context', flags.context ?? '', '-allocation', JSON.stringify(allocation)];
  const child = launch(program, args);
  const calls = () => Array.from(child.output().matchAll(/^(\{.*)\n/gm), ([, line]) => JSON.parse(line));
  return {
    calls,
    async makesMoreCalls(count = 50) {
      const before = calls().length;
      await untilRunning(child, 'calls by the clientset', () => calls().length >= before + count);
    },
    finish: () => child.stop('SIGTERM').then(calls),
  };
}
