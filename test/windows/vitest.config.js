import path from 'node:path';
import { defineConfig } from 'vitest/config';

// main.js runs these. Each starts Usher with Windows' Node.js.
export default defineConfig({
  root: path.join(import.meta.dirname, '..', '..'),
  test: {
    include: ['test/windows/*.test.js'],
    setupFiles: ['test/support/setup.js'],
    testTimeout: 120_000,
    hookTimeout: 600_000,
    maxWorkers: 2,
    server: { deps: { external: [/\/dist\//] } },
  },
});
