import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['test/e2e/*.test.js'],
    setupFiles: ['test/support/setup.js'],
    globalSetup: ['test/e2e/support/platform.js'],
    reporters: ['verbose'],
    testTimeout: 900_000,
    hookTimeout: 600_000,
    // Some files fill the node or keep it busy.
    fileParallelism: false,
    maxConcurrency: 10,
    server: { deps: { external: [/\/dist\//] } },
  },
});
