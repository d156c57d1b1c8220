import type { StringMap } from '../base/collections.js';

export const OPERATORS = ['In', 'NotIn', 'Exists', 'DoesNotExist', 'Gt', 'Lt'] as const;
export type Operator = (typeof OPERATORS)[number];

/** One term of a Kubernetes label selector. */
export interface Requirement {
  readonly key: string;
  readonly operator: Operator;
  readonly values: ReadonlySet<string>;
}

export const MAX_ANNOTATION_BYTES = 256 * 1024;

const NAME = /^[A-Za-z0-9](?:[-\w.]{0,61}[A-Za-z0-9])?$/;
const DNS_LABEL = /^[a-z0-9](?:[-a-z0-9]*[a-z0-9])?$/;
const NAME_RULE = "at most 63 letters, digits, '-', '_' or '.', with a letter or digit at each end";

export const isInteger = (text: string): boolean => /^[-+]?\d{1,19}$/.test(text);

export const isNamespace = (text: string): boolean => text.length <= 63 && DNS_LABEL.test(text);

export const isSubdomain = (text: string): boolean =>
  text.length <= 253 && text.split('.').every((part) => DNS_LABEL.test(part));

/** Why Kubernetes would reject this label key, if it would. */
export function keyProblem(key: string): string | undefined {
  const slash = key.indexOf('/');
  if (slash >= 0 && !isSubdomain(key.slice(0, slash))) {
    return "the part of a key before '/' must be a lower-case DNS name";
  }
  return NAME.test(key.slice(slash + 1)) ? undefined : `a key's name must be ${NAME_RULE}`;
}

/** Unlike a label's, an annotation's prefix may hold capitals. */
export const annotationKeyProblem = (key: string): string | undefined => keyProblem(key.toLowerCase());

export const valueProblem = (value: string): string | undefined =>
  value === '' || NAME.test(value) ? undefined : `a label value must be ${NAME_RULE}`;

export function annotationBytes(annotations: StringMap): number {
  let bytes = 0;
  for (const [key, value] of annotations) bytes += Buffer.byteLength(key) + Buffer.byteLength(value);
  return bytes;
}

export const requirement = (key: string, operator: Operator, values: readonly string[] = []): Requirement => ({
  key,
  operator,
  values: new Set(values.toSorted()),
});

function holds({ key, operator, values }: Requirement, labels: StringMap): boolean {
  const value = labels.get(key);
  if (value === undefined) return operator === 'NotIn' || operator === 'DoesNotExist';
  switch (operator) {
    case 'In':
      return values.has(value);
    case 'NotIn':
      return !values.has(value);
    case 'Exists':
      return true;
    case 'DoesNotExist':
      return false;
    case 'Gt':
    case 'Lt': {
      const [bound = '0'] = values;
      return isInteger(value) && (operator === 'Gt' ? BigInt(value) > BigInt(bound) : BigInt(value) < BigInt(bound));
    }
  }
}

export function matchesLabels(requirements: readonly Requirement[], labels: StringMap): boolean {
  for (const each of requirements) if (!holds(each, labels)) return false;
  return true;
}

/** In the syntax of `kubectl --selector`. */
export function formatRequirements(requirements: readonly Requirement[]): string {
  const format = ({ key, operator, values }: Requirement): string => {
    const list = [...values].join(',');
    const single = values.size === 1;
    return {
      In: single ? `${key}=${list}` : `${key} in (${list})`,
      NotIn: single ? `${key}!=${list}` : `${key} notin (${list})`,
      Exists: key,
      DoesNotExist: `!${key}`,
      Gt: `${key}>${list}`,
      Lt: `${key}<${list}`,
    }[operator];
  };
  return requirements.map(format).join(',');
}
