import { parse } from 'lossless-json';
import { messageOf, quote, UsherError } from '../../protocol/errors.js';

/** A number that a double might round stays a string of its digits. */
const parseNumber = (digits: string) => (digits.length < 16 && !/e/i.test(digits) ? Number(digits) : digits);

/** Go prints an int64 in full, and every one that Usher reads is the value of a field. */
const HAS_LONG_INTEGER = /":\s*-?\d{16}/;

export type Parse = (json: string) => unknown;

/** An object from the API server. Exact parsing takes three times as long, and every watch event comes through here. */
export const parseExactJson = (text: string): unknown =>
  HAS_LONG_INTEGER.test(text) ? parse(text, null, { parseNumber }) : JSON.parse(text);

export const invalidBody = (problem: string): UsherError =>
  new UsherError('INVALID_ARGUMENT', `the body ${problem}`, { field: 'body' });

function onDuplicateKey({ key }: { key: string }): never {
  throw invalidBody(`has the key ${quote(key)} twice`);
}

const utf8 = new TextDecoder('utf-8', { fatal: true });

/** A request body. A byte-order mark is dropped, and a key with two different values is refused. */
export function parseJsonBody(body: Uint8Array): unknown {
  try {
    const text = utf8.decode(body);
    return text.trim() === '' ? {} : parse(text, null, { parseNumber, onDuplicateKey });
  } catch (error) {
    throw error instanceof UsherError ? error : invalidBody(`is not valid JSON: ${messageOf(error)}`);
  }
}
