export type StringMap = ReadonlyMap<string, string>;

/** Shared by every empty map, because a large fleet holds many. */
export const NOTHING: ReadonlyMap<string, never> = new Map<string, never>();

export const merged = <V>(base: ReadonlyMap<string, V>, changes: ReadonlyMap<string, V>): ReadonlyMap<string, V> =>
  changes.size === 0 ? base : new Map([...base, ...changes]);

/** Names are ASCII, so this is byte order. */
export const compareText = (a: string, b: string): number => (a < b ? -1 : a > b ? 1 : 0);
