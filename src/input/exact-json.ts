import { messageOf, quote, UsherError } from '../allocation/errors.js';

const STRING = String.raw`"[^"\\]*(?:\\.[^"\\]*)*"`;
const STRING_OR_NUMBER = new RegExp(String.raw`${STRING}|-?\d[\d.eE+-]*`, 'g');
const STRING_OR_BRACE = new RegExp(String.raw`(${STRING})(\s*:)?|[{}]`, 'g');
const MAY_BE_ROUNDED = /[:,[]\s*-?\d(?:[\d.]{15}|[\d.]*[eE])/;

/** JSON.parse, except that a number which a double might round arrives as a string of its digits. */
export function parseExactJson(text: string): unknown {
  const parsed: unknown = JSON.parse(text);
  if (!MAY_BE_ROUNDED.test(text)) return parsed;
  const keepDigits = (token: string) =>
    token.startsWith('"') || (token.length < 16 && !/e/i.test(token)) ? token : `"${token}"`;
  return JSON.parse(text.replace(STRING_OR_NUMBER, keepDigits));
}

function repeatedKey(validJson: string): string | undefined {
  const open: Set<string>[] = [];
  for (const [token, literal, colon] of validJson.matchAll(STRING_OR_BRACE)) {
    if (token === '{') open.push(new Set());
    else if (token === '}') open.pop();
    else if (literal && colon) {
      const key = JSON.parse(literal) as string;
      if (open.at(-1)?.has(key)) return key;
      open.at(-1)?.add(key);
    }
  }
  return undefined;
}

const utf8 = new TextDecoder('utf-8', { fatal: true });

/** A request body. A byte-order mark is dropped; a repeated key is refused, because JSON.parse would lose one. */
export function parseJsonBody(body: Uint8Array): unknown {
  let text, value;
  try {
    text = utf8.decode(body);
    value = text.trim() === '' ? {} : parseExactJson(text);
  } catch (error) {
    throw new UsherError('INVALID_ARGUMENT', `the body is not valid JSON: ${messageOf(error)}`, { field: 'body' });
  }
  const repeated = repeatedKey(text);
  if (repeated !== undefined) {
    throw new UsherError('INVALID_ARGUMENT', `the body has the key ${quote(repeated)} twice`, { field: 'body' });
  }
  return value;
}
