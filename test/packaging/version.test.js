import fs from 'node:fs';
import path from 'node:path';
import { expect, it } from 'vitest';
import { parse } from 'yaml';
import { ROOT, succeed, USHER } from '../support/processes.js';

const read = (file) => fs.readFileSync(path.join(ROOT, file), 'utf8');

it('one version serves the packages, the chart and the command', async () => {
  const chart = parse(read('charts/usher/Chart.yaml'));
  const versions = {
    client: JSON.parse(read('clients/typescript/package.json')).version,
    chart: chart.version,
    image: chart.appVersion,
    command: (await succeed(process.execPath, [USHER, '--version'])).trim(),
  };
  const { version } = JSON.parse(read('package.json'));
  expect(versions).toEqual(Object.fromEntries(Object.keys(versions).map((name) => [name, version])));
});
