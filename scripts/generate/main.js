// Writes the files that are made from others. With --check, it fails if one is out of date.
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { stringify } from 'yaml';
import { goStubs } from './go-stubs.js';
import { openApi } from './openapi.js';
import { ROOT } from './protos.js';
import { settingsPage, valuesPage } from './references.js';

const FILES = {
  'docs/settings.md': settingsPage,
  'charts/usher/README.md': valuesPage,
  'clients/go/messages.pb.go': goStubs,
  'clients/openapi.yaml': () =>
    `# Made by "npm run generate".\n${stringify(openApi(), { aliasDuplicateObjects: false, lineWidth: 120 })}`,
};

for (const [name, make] of Object.entries(FILES)) {
  const [file, text] = [path.join(ROOT, name), await make(name)];
  if (!process.argv.includes('--check')) writeFileSync(file, text);
  else if (!existsSync(file) || readFileSync(file, 'utf8') !== text) {
    console.error(`${name} is out of date. Run "npm run generate".`);
    process.exitCode = 1;
  }
}
