import { afterAll } from 'vitest';
import { cleanUp } from './processes.js';

afterAll(cleanUp);
