import { closest } from 'fastest-levenshtein';
import { invalid, quote } from '../../protocol/errors.js';
import { RESERVED_PREFIX } from '../../model/game-server.js';
import { LOCAL_HEADER, OPTION_RULES } from '../../protocol/call-options.js';

const LONGEST_NAME_COMPARED = 64;

const annotationFor = (header: string): string => RESERVED_PREFIX + header.replace(/^usher-/, '');

const HEADERS = new Map(
  [...OPTION_RULES.map(([, { header }]) => header), LOCAL_HEADER].map((header) => [annotationFor(header), header]),
);

/** The place in an object of the annotation that stands for this header. */
export const annotationFieldFor = (header: string): string => `metadata.annotations[${quote(annotationFor(header))}]`;

/** Names the options in a message as their annotations. */
export const withAnnotationNames = (text: string): string =>
  text.replace(/[a-z]+(?:-[a-z]+)+/g, (word) => (HEADERS.has(annotationFor(word)) ? annotationFor(word) : word));

/** Refuses an option in a map other than metadata.annotations, where it would have no effect. */
export function checkHasNoOption(field: string, map: Readonly<Record<string, string>> | undefined): void {
  const name = Object.keys(map ?? {}).find((each) => HEADERS.has(each));
  if (name) throw invalid(field, `the option ${name} belongs in the object's own metadata.annotations`);
}

function nearestTo(name: string): string {
  const [known, ending] = [[...HEADERS.keys()], name.slice(name.indexOf('/') + 1)];
  return (
    known.find((each) => each === annotationFor(ending) || each.endsWith(`-${ending}`)) ??
    closest(name.slice(0, LONGEST_NAME_COMPARED), known)
  );
}

/** The options among an object's annotations, as headers. A misspelt one is refused, as a misspelt header is. */
export function optionsIn(annotations: Readonly<Record<string, string>>): Record<string, string> {
  const headers: Record<string, string> = {};
  for (const [name, value] of Object.entries(annotations)) {
    const isHeaderName = HEADERS.get(annotationFor(name)) === name;
    if (!name.toLowerCase().startsWith(RESERVED_PREFIX) && !isHeaderName) continue;
    const header = HEADERS.get(name);
    if (header === undefined) {
      throw invalid(
        'metadata.annotations',
        `unknown option ${quote(name)}; the nearest known one is ${nearestTo(name)}`,
      );
    }
    // A header has no space at its ends, and YAML's block text ends in a line feed.
    const text = value.trim();
    if (/[^ -~]/.test(text)) throw invalid(annotationFieldFor(header), 'must be printable ASCII, as in a header');
    headers[header] = text;
  }
  return headers;
}
