// Fails if source files import each other in a circle. Imports of types count too, which ESLint's plugins leave out.
import { readdirSync, readFileSync } from 'node:fs';
import path from 'node:path';
import ts from 'typescript';

process.chdir(path.join(import.meta.dirname, '..'));

const importsOf = (file) =>
  ts
    .preProcessFile(readFileSync(file, 'utf8'))
    .importedFiles.filter(({ fileName }) => fileName.startsWith('.') && !fileName.includes('/generated/'))
    .map(({ fileName }) => path.join(path.dirname(file), fileName.replace(/\.js$/, '.ts')));

const visited = new Set();

function visit(file, importers) {
  if (importers.includes(file)) {
    console.error(`An import circle: ${[...importers.slice(importers.indexOf(file)), file].join(' -> ')}`);
    process.exitCode = 1;
  }
  if (visited.has(file)) return;
  visited.add(file);
  for (const imported of importsOf(file)) visit(imported, [...importers, file]);
}

const sources = readdirSync('src', { recursive: true }).filter((name) => /^(?!.*generated).*\.ts$/.test(name));
for (const name of sources) visit(path.join('src', name), []);
