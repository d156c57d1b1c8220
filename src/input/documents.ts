import { readFileSync } from 'node:fs';
import { parseAllDocuments } from 'yaml';
import { messageOf } from '../allocation/errors.js';
import { decodeText } from './text.js';

// Integers are read as bigint to stay exact; small ones go back to numbers, as JSON would give them.
const narrow = (_key: unknown, value: unknown): unknown =>
  typeof value === 'bigint' && Number.isSafeInteger(Number(value)) ? Number(value) : value;

/** The documents of a YAML or JSON file, without empty ones. */
export function parseDocuments(bytes: Buffer): unknown[] {
  const text = decodeText(bytes).replace(/\r\n?/g, '\n');
  return parseAllDocuments(text, { intAsBigInt: true, merge: true, logLevel: 'error' })
    .map((document): unknown => {
      const [error] = document.errors;
      if (error) throw new Error(error.message.replace(/:?\n[^]*/, ''));
      return document.toJS({ reviver: narrow }) as unknown;
    })
    .filter((document) => document !== null);
}

/** Hands `read` the documents of a file, or of standard input for "-". Any error names the file. */
export function readDocuments<T>(path: string, read: (documents: unknown[]) => T): T {
  try {
    return read(parseDocuments(readFileSync(path === '-' ? 0 : path)));
  } catch (error) {
    throw new Error(`${path === '-' ? 'standard input' : path}: ${messageOf(error)}`, { cause: error });
  }
}
