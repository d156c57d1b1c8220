import { invalid, quote } from '../protocol/errors.js';
import { parseBoolean } from '../base/parsing/boolean.js';

type Message = Record<string, unknown>;

/** A query has only text, so these are the fields of a GET that are read as true or false. */
const BOOLEANS = ['multiClusterSetting.enabled', 'peek'];

/** A URL's query as a message. Nested fields are written `a.b=1`, and a map's entries `a[key]=1`. */
export function parseQuery(query: URLSearchParams): Message {
  const root = Object.create(null) as Message;
  for (const [name, text] of query) {
    const [, dotted = name, key] = /^([^[]*)\[(.*)\]$/.exec(name) ?? [];
    const path = [...dotted.split('.'), ...(key === undefined ? [] : [key])];
    const last = path.pop() ?? '';
    let parent: unknown = root;
    for (const part of path) if (typeof parent === 'object') parent = (parent as Message)[part] ??= Object.create(null);
    if (typeof parent !== 'object' || last in (parent as Message))
      throw invalid('query', `${quote(name)} is given twice`);
    (parent as Message)[last] = BOOLEANS.includes(name) ? (parseBoolean(text) ?? text) : text;
  }
  return root;
}
