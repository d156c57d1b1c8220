import fs from 'node:fs';
import path from 'node:path';
import { ROOT } from './processes.js';

export const STORED_SAMPLES = path.join(ROOT, 'test/fixtures/stored');

export const storedSample = (name) => JSON.parse(fs.readFileSync(path.join(STORED_SAMPLES, `${name}.json`), 'utf8'));
