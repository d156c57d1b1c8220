import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['test/e2e/{grpc-go,sidecar}/*.test.js'],
    setupFiles: ['test/support/setup.js'],
    reporters: ['verbose'],
    testTimeout: 300_000,
    // The first build compiles grpc-go.
    hookTimeout: 600_000,
    fileParallelism: false,
    server: { deps: { external: [/\/dist\//] } },
  },
});
