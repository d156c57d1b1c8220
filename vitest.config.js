import os from 'node:os';
import { defineConfig } from 'vitest/config';
import { BaseSequencer } from 'vitest/node';

/** These start real programs, and spend most of their time waiting for them. */
const REAL = 'test/**/*.real.test.js';
const SIMULATION = 'test/simulation/**/*.test.js';

// Helm and the control plane use less processor time on one thread, and when they collect garbage less often.
process.env.GOGC ??= '400';
process.env.GOMAXPROCS ??= '1';
// Node reads these certificates at every start, and only npm needs them.
process.env.TEST_EXTRA_CA_CERTS ??= process.env.NODE_EXTRA_CA_CERTS ?? '';
delete process.env.NODE_EXTRA_CA_CERTS;

/** The order in which files start. Those that wait long go early and the shortest last, so that no core idles at the end. */
const ORDER = [
  /\/test\/(?:packaging\/npm|simulation\/(?:simulation|lifecycle))\./,
  /\/test\/(?:packaging\/image|bench\/|sdk\/|dev\/games|client\/(?:balancing|silent-pods)|allocator\/.*\.real)/,
  /\.real\.test\.js$/,
  /./,
];

class LongestFirst extends BaseSequencer {
  async sort(files) {
    const rankOf = ({ moduleId }) => ORDER.findIndex((pattern) => pattern.test(moduleId));
    return (await super.sort(files)).toSorted((a, b) => rankOf(a) - rankOf(b));
  }
}

const project = (test) => ({ extends: true, test });

export default defineConfig({
  test: {
    setupFiles: ['test/support/setup.js'],
    testTimeout: 120_000,
    hookTimeout: 120_000,
    // Three for each core, so that one computes while the others wait. There are ports for 11.
    maxWorkers: Math.min(3 * os.availableParallelism(), 11),
    // A worker runs one file after another, and loads the libraries once.
    isolate: false,
    // No core is free to help with it.
    execArgv: ['--single-threaded-gc'],
    sequence: { sequencer: LongestFirst },
    // Tests run the build as it ships.
    server: { deps: { external: [/\/dist\//] } },
    projects: [
      project({
        name: 'quick',
        include: ['test/**/*.test.js', 'examples/*/*.test.js'],
        exclude: [REAL, SIMULATION, 'test/{e2e,clients,windows}/**'],
      }),
      // Each lowers its worker's priority for good.
      project({ name: 'simulation', include: [SIMULATION], isolate: true }),
      project({ name: 'real', include: [REAL], globalSetup: ['test/support/control-plane-pool.js'] }),
    ],
  },
});
