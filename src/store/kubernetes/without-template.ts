import { parseExactJson } from '../../base/parsing/exact-json.js';

// An API server prints keys in order, so the template ends the spec, and the status follows. No string can hold these
// marks, because its quotes are escaped.
const TEMPLATE_START = /,"template":\{"(?:metadata|spec)":/;
const SPEC_END = '},"status":{"address';

/** A GameServer or a watch event, without the Pod template. That is most of a real one, and allocation never reads it. */
export function parseWithoutTemplate(text: string): unknown {
  const [start, end] = [text.search(TEMPLATE_START), text.lastIndexOf(SPEC_END)];
  if (start < 0 || end < start) return parseExactJson(text);
  try {
    return parseExactJson(text.slice(0, start) + text.slice(end));
  } catch {
    // A mark lay deeper than it should, which leaves brackets unmatched.
    return parseExactJson(text);
  }
}
