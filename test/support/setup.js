import fc from 'fast-check';
import { afterAll } from 'vitest';
import { cleanUp } from './processes.js';

fc.configureGlobal({ seed: Number(process.env.SEED ?? 1), numRuns: 300 });
afterAll(cleanUp);
