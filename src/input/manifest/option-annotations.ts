import { closest } from 'fastest-levenshtein';
import { LOCAL_HEADER, OPTION_RULES } from '#client/shared/call-options';
import { invalid, quote } from '../../base/errors.js';
import { RESERVED_PREFIX } from '../../model/game-server.js';

const LONGEST_NAME_COMPARED = 64;

const annotationFor = (header: string): string => RESERVED_PREFIX + header.replace(/^usher-/, '');

const HEADERS = new Map(
  [...OPTION_RULES.map(([, { header }]) => header), LOCAL_HEADER].map((header) => [annotationFor(header), header]),
);

/** The place in an object of the annotation that stands for this header. */
export const annotationFieldFor = (header: string): string => `metadata.annotations[${quote(annotationFor(header))}]`;

/** The options among an object's annotations, as headers. A misspelt one is refused, as a misspelt header is. */
export function optionsIn(annotations: Readonly<Record<string, string>>): Record<string, string> {
  const headers: Record<string, string> = {};
  for (const [name, value] of Object.entries(annotations)) {
    if (!name.toLowerCase().startsWith(RESERVED_PREFIX)) continue;
    const header = HEADERS.get(name);
    if (header === undefined) {
      const nearest = closest(name.slice(0, LONGEST_NAME_COMPARED), [...HEADERS.keys()]);
      throw invalid('metadata.annotations', `unknown option ${quote(name)}; the nearest known one is ${nearest}`);
    }
    // A header has no space at its ends, and YAML's block text ends in a line feed.
    const text = value.trim();
    if (/[^ -~]/.test(text)) throw invalid(annotationFieldFor(header), 'must be printable ASCII, as in a header');
    headers[header] = text;
  }
  return headers;
}
