import { invalid, quote } from '../protocol/errors.js';
import { isInteger, keyProblem, requirement, valueProblem, type Requirement } from '../model/labels.js';

const WORD = String.raw`[^\s!=<>(),]`;
const ABSENCE = new RegExp(String.raw`^!\s*(${WORD}+)$`);
const PRESENCE = new RegExp(String.raw`^${WORD}+$`);
const COMPARISON = new RegExp(String.raw`^(${WORD}+)\s*(==|!=|[=<>])\s*(${WORD}*)$`);
const MEMBERSHIP = new RegExp(String.raw`^(${WORD}+)\s+(in|notin)\s*\(([^()]*)\)$`);

function splitTerms(text: string): string[] {
  const terms: string[] = [];
  let start = 0;
  let inList = false;
  for (let at = 0; at < text.length; at++) {
    if (text[at] === '(' || text[at] === ')') inList = text[at] === '(';
    else if (text[at] === ',' && !inList) {
      terms.push(text.slice(start, at));
      start = at + 1;
    }
  }
  return [...terms, text.slice(start)].map((term) => term.trim());
}

function parseTerm(term: string): Requirement | undefined {
  if (PRESENCE.test(term)) return requirement(term, 'Exists');
  const [, absent] = ABSENCE.exec(term) ?? [];
  if (absent) return requirement(absent, 'DoesNotExist');

  const [, key, sign, operand = ''] = COMPARISON.exec(term) ?? MEMBERSHIP.exec(term) ?? [];
  if (!key) return undefined;
  if (sign === '<' || sign === '>') {
    return isInteger(operand) ? requirement(key, sign === '<' ? 'Lt' : 'Gt', [operand]) : undefined;
  }
  const values = operand.split(',').map((value) => value.trim());
  return requirement(key, sign === '!=' || sign === 'notin' ? 'NotIn' : 'In', values);
}

/** Parses the syntax of `kubectl --selector`. Errors name `field`. */
export function parseLabelSelector(text: string, field: string): Requirement[] {
  if (text.trim() === '') return [];
  return splitTerms(text).map((term) => {
    const parsed = parseTerm(term);
    if (!parsed)
      throw invalid(field, `cannot read ${quote(term)}; write key=value, key!=value, key in (a,b), key or !key`);
    const problem = keyProblem(parsed.key) ?? [...parsed.values].map(valueProblem).find(Boolean);
    if (problem) throw invalid(field, `${quote(term)}: ${problem}`);
    return parsed;
  });
}
