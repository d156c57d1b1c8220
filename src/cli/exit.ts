import { messageOf, printable } from '../protocol/errors.js';

export function exitWithError(error: unknown): never {
  console.error(`usher: ${printable(messageOf(error))}`);
  process.exit(1);
}
