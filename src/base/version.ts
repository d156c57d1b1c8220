import { readFileSync } from 'node:fs';

const manifest = readFileSync(new URL('../../package.json', import.meta.url), 'utf8');

export const { name: NAME, version: VERSION } = JSON.parse(manifest) as { name: string; version: string };
