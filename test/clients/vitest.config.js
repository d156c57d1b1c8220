import path from 'node:path';
import { defineConfig } from 'vitest/config';

// These need Go and .NET, which `npm test` does not install.
export default defineConfig({
  root: path.join(import.meta.dirname, '..', '..'),
  test: {
    include: ['test/clients/*.test.js'],
    setupFiles: ['test/support/setup.js'],
    testTimeout: 120_000,
    hookTimeout: 600_000,
    maxWorkers: 3,
    server: { deps: { external: [/\/dist\//] } },
  },
});
