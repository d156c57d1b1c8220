import type { Install } from './install.js';

/** "unknown": it could not be checked, which is not the same as being well. */
export type Status = 'ok' | 'warning' | 'error' | 'unknown';

export interface Finding {
  readonly status: Status;
  readonly message: string;
  /** What to do. Every finding has it unless it is ok. */
  readonly advice?: string;
}

/** Looks at one side of an install, and changes nothing. It yields nothing if that side is off. */
export type Check = (install: Install) => AsyncIterable<Finding>;

export const ok = (message: string): Finding => ({ status: 'ok', message });
export const warning = (message: string, advice: string): Finding => ({ status: 'warning', message, advice });
export const error = (message: string, advice: string): Finding => ({ status: 'error', message, advice });
export const unknown = (message: string, advice: string): Finding => ({ status: 'unknown', message, advice });

/** The problems, or else that all is well. */
export const orOk = (problems: readonly Finding[], message: string): readonly Finding[] =>
  problems.length > 0 ? problems : [ok(message)];
