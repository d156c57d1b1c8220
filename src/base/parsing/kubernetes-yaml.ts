// Kubernetes reads its own dialect of YAML 1.1, which no schema of the library matches: it has no sexagesimals and no
// timestamps, but has 0o10, and a later key wins even if it comes from a merge.
import { isAlias, isMap, isScalar, isSeq, type ParsedNode, type Scalar, type YAMLMap } from 'yaml';

/** Aliases of aliases can make a few lines stand for billions of values. */
const MOST_ALIASED_VALUES = 1_000_000;
/** A long text counts as several values. */
const CHARACTERS_PER_VALUE = 16;
const MARKS = ['apiVersion', 'kind', 'current-context', 'contexts'];

const spellings = (words: string, value: boolean | null) =>
  words
    .split(' ')
    .flatMap((word) => [word, word.toUpperCase(), word.charAt(0).toUpperCase() + word.slice(1)])
    .map((word) => [word, value] as const);
const WORDS = new Map([
  ...spellings('y yes on true', true),
  ...spellings('n no off false', false),
  ...spellings('~ null', null),
  ['', null],
]);
const INTEGER = /^([-+]?)(0x[\da-f]+|0b[01]+|0o?[0-7]+|[1-9]\d*|0)$/i;
const FLOAT = /^[-+]?(\.\d+|\d+(\.\d*)?)(e[-+]?\d+)?$/i;

function resolve(text: string): unknown {
  if (WORDS.has(text)) return WORDS.get(text);
  if (!/^([-+\d]|\.\d)/.test(text)) return text;
  const bare = text.replaceAll('_', '');
  const [, sign, digits] = INTEGER.exec(bare) ?? [];
  if (digits === undefined) return FLOAT.test(bare) && Number.isFinite(Number(bare)) ? Number(bare) : text;
  const integer = BigInt(digits.replace(/^0(?=\d)/, '0o')) * (sign === '-' ? -1n : 1n);
  return Number.isSafeInteger(Number(integer)) ? Number(integer) : integer;
}

function valueOf({ tag, type, source, value }: Scalar.Parsed): unknown {
  if (tag?.endsWith(':binary')) return String(value);
  return (tag ? /:(int|float|bool|null)$/.test(tag) : type === 'PLAIN') ? resolve(source) : source;
}

/** An object of the API, a list of such, or a kubeconfig. */
export const isForKubernetes = (node: unknown): boolean =>
  isSeq(node) ? node.items.some(isForKubernetes) : isMap(node) && MARKS.some((key) => node.has(key));

/** `onRepeat` gets each key that replaces an earlier one, and where it is in the text. */
export function readAsKubernetes(
  root: ParsedNode | null,
  onRepeat: (key: string, offset: number) => void,
  mostAliasedValues = MOST_ALIASED_VALUES,
): unknown {
  const anchors = new Map<string, { readonly value: unknown; readonly size: number }>();
  let [written, aliased] = [0, 0];

  function readMap({ items }: YAMLMap.Parsed): object {
    const entries = new Map<string, unknown>();
    const own = new Set<string>();
    for (const { key, value } of items) {
      if (isScalar(key) && key.type === 'PLAIN' && key.source === '<<') {
        for (const source of [read(value)].flat().reverse()) {
          if (typeof source !== 'object' || source === null) throw new Error('"<<" takes a map, or a list of maps');
          for (const [name, each] of Object.entries(source)) entries.set(name, each);
        }
        continue;
      }
      const name = String(read(key));
      if (own.has(name)) onRepeat(name, key.range[0]);
      own.add(name);
      entries.set(name, read(value));
    }
    return Object.fromEntries(entries);
  }

  function read(node: ParsedNode | null): unknown {
    if (node === null) return null;
    if (isAlias(node)) {
      const target = anchors.get(node.source);
      if (!target) throw new Error(`the alias *${node.source} has no anchor before it`);
      if ((aliased += target.size) > mostAliasedValues) throw new Error('its aliases stand for too many values');
      return target.value;
    }
    const before = written++ + aliased;
    const value = isScalar(node) ? valueOf(node) : isMap(node) ? readMap(node) : node.items.map(read);
    if (typeof value === 'string') written += Math.floor(value.length / CHARACTERS_PER_VALUE);
    if (node.anchor) anchors.set(node.anchor, { value, size: written + aliased - before });
    return value;
  }

  return read(root);
}
