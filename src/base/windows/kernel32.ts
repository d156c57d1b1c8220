// The few Windows functions that Node does not offer. Only Windows loads this.
import { createRequire } from 'node:module';
import type * as Koffi from 'koffi';

export const koffi = createRequire(import.meta.url)('koffi') as typeof Koffi;
const library = koffi.load('kernel32.dll');

/** Takes a C declaration. The function throws if Windows reports a failure. */
export function kernel32(declaration: string): (...args: unknown[]) => unknown {
  const call = library.func(declaration);
  return (...args) => {
    const result: unknown = call(...args);
    if (!result) throw new Error(`${call.info.name} failed`);
    return result;
  };
}
