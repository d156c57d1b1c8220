import { defineConfig } from 'vitest/config';
import base from '../vitest.config.js';

export default defineConfig({ test: { ...base.test, include: ['test/e2e/cluster-set/*.test.js'], globalSetup: [] } });
