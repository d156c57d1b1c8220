import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['test/**/*.test.js'],
    setupFiles: ['test/support/setup.js'],
    // Most files run several real processes, which would starve each other.
    fileParallelism: false,
    // Real processes on a busy machine can miss a deadline. A retried test is marked in the report.
    retry: process.env.CI === 'true' ? 1 : 0,
    testTimeout: 120_000,
    hookTimeout: 120_000,
    // Tests run the build as it ships.
    server: { deps: { external: [/\/dist\//] } },
  },
});
