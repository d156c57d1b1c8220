import { readdirSync, readFileSync, statSync } from 'node:fs';
import { extname, join } from 'node:path';
import { LineCounter, parseAllDocuments } from 'yaml';
import { messageOf, quote } from '../../protocol/errors.js';
import { isForKubernetes, readAsKubernetes } from './kubernetes-yaml.js';
import { oddSpaceHint } from './odd-spaces.js';
import { decodeText } from './text.js';

const EXTENSIONS = ['.json', '.yaml', '.yml'];

// Integers are read as bigint to stay exact; small ones go back to numbers, as JSON would give them.
const narrow = (_key: unknown, value: unknown): unknown =>
  typeof value === 'bigint' && Number.isSafeInteger(Number(value)) ? Number(value) : value;

/**
 * The documents of a YAML or JSON file, without empty ones. Those that are meant for Kubernetes are read as it reads
 * them, and `onUnused` is told what a repeated key has replaced. Usher's own formats are YAML 1.2, where that is an error.
 */
export function parseDocuments(bytes: Buffer, onUnused?: (what: string) => void): unknown[] {
  const text = decodeText(bytes).replace(/\r\n?/g, '\n');
  const lineCounter = new LineCounter();
  return parseAllDocuments(text, { intAsBigInt: true, merge: true, logLevel: 'error', lineCounter })
    .map((document): unknown => {
      const isKubernetes = isForKubernetes(document.contents);
      const error = document.errors.find(({ code }) => !isKubernetes || code !== 'DUPLICATE_KEY');
      if (error) throw new Error(error.message.replace(/:?\n[^]*/, '') + oddSpaceHint(text));
      if (!isKubernetes) return document.toJS({ reviver: narrow }) as unknown;
      return readAsKubernetes(document.contents, (key, offset) =>
        onUnused?.(
          `the earlier ${quote(key)} (the key is repeated on line ${lineCounter.linePos(offset).line}, and the last one wins)`,
        ),
      );
    })
    .filter((document) => document !== null);
}

/** Hands `read` the documents of a file, or of standard input for "-". Any error or note names the file. */
export function readDocuments<T>(
  path: string,
  read: (documents: unknown[]) => T,
  onUnused?: (what: string) => void,
): T {
  const name = path === '-' ? 'standard input' : path;
  try {
    return read(parseDocuments(readFileSync(path === '-' ? 0 : path), (what) => onUnused?.(`${name}: ${what}`)));
  } catch (error) {
    throw new Error(`${name}: ${messageOf(error)}`, { cause: error });
  }
}

const isFolder = (path: string) => statSync(path, { throwIfNoEntry: false })?.isDirectory() === true;

/** As for `kubectl apply -f`, a folder stands for its own YAML and JSON files, in the order of their names. */
export function filesAt(path: string): string[] {
  if (path === '-' || !isFolder(path)) return [path];
  const files = readdirSync(path)
    .sort()
    .map((name) => join(path, name))
    .filter((file) => EXTENSIONS.includes(extname(file)) && !isFolder(file));
  if (files.length === 0) throw new Error(`${path}: the folder has no file that ends in ${EXTENSIONS.join(', ')}`);
  return files;
}
