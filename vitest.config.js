import { defineConfig } from 'vitest/config';

const QUICK = ['test/unit/**/*.test.js', 'test/simulation/**/*.test.js', 'examples/*/*.test.js'];

export default defineConfig({
  test: {
    setupFiles: ['test/support/setup.js'],
    testTimeout: 120_000,
    hookTimeout: 120_000,
    // Tests run the build as it ships.
    server: { deps: { external: [/\/dist\//] } },
    projects: [
      { extends: true, test: { name: 'quick', include: QUICK, maxWorkers: 2, sequence: { groupOrder: 0 } } },
      {
        extends: true,
        test: {
          name: 'real',
          include: ['test/**/*.test.js'],
          exclude: [...QUICK, 'test/e2e/**'],
          globalSetup: ['test/support/shared-control-plane.js'],
          // These run several real processes, which would starve each other.
          fileParallelism: false,
          sequence: { groupOrder: 1 },
        },
      },
    ],
  },
});
