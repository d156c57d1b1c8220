import { InvalidArgumentError } from 'commander';
import type { Kind } from './settings.js';

/** Reads a flag as a setting of this kind would be read. */
export const as =
  <T>(kind: Kind<T>) =>
  (text: string): T => {
    const value = kind.parse(text);
    if (value === undefined) throw new InvalidArgumentError(`It must be ${kind.hint}.`);
    return value;
  };

export const repeated = (text: string, earlier: string[] = []): string[] => [...earlier, text];

export const commaSeparated = (text: string, earlier: string[] = []): string[] => [
  ...earlier,
  ...text.split(',').map((part) => part.trim()),
];
