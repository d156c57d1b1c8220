import os from 'node:os';
import { defineConfig } from 'vitest/config';
import { BaseSequencer } from 'vitest/node';

/** These start real programs, and spend most of their time waiting for them. */
const REAL = 'test/**/*.real.test.js';

// Helm and the control plane use less processor time when they collect garbage less often.
process.env.GOGC ??= '400';

/** These only compute, at a low priority. Started first, they fill the time that the others spend waiting. */
const BACKGROUND = /\/test\/(?:packaging\/(?:npm|image)|simulation\/)/;

class BackgroundFirst extends BaseSequencer {
  async sort(files) {
    const rank = ({ moduleId }) => Number(!BACKGROUND.test(moduleId));
    return (await super.sort(files)).sort((a, b) => rank(a) - rank(b));
  }
}

export default defineConfig({
  test: {
    setupFiles: ['test/support/setup.js'],
    testTimeout: 120_000,
    hookTimeout: 120_000,
    // Several for each core, so that one computes while the others wait. There are ports for 11.
    maxWorkers: Math.min(3 * os.availableParallelism(), 11),
    // A worker keeps its modules, keys and rendered chart from one file to the next.
    isolate: false,
    sequence: { sequencer: BackgroundFirst },
    // Tests run the build as it ships.
    server: { deps: { external: [/\/dist\//] } },
    projects: [
      {
        extends: true,
        test: { name: 'quick', include: ['test/**/*.test.js', 'examples/*/*.test.js'], exclude: [REAL, 'test/e2e/**'] },
      },
      { extends: true, test: { name: 'real', include: [REAL], globalSetup: ['test/support/control-plane-pool.js'] } },
    ],
  },
});
