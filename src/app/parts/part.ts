/** One running part of a replica. */
export interface Part {
  /** Why the replica should get no traffic, if so. */
  readonly unreadiness?: string | undefined;
  /** The grants that it has yet to give back or withdraw. */
  readonly unsettled?: number;
  /** Resolves when nothing is left to settle. */
  finish?(): Promise<void>;
  close?(): void;
}

/** Those that are there, as one. They close in the reverse of their order. */
export function together(given: readonly (Part | undefined)[]) {
  const parts = given.filter((part) => part !== undefined);
  return {
    unreadiness: () => parts.find((part) => part.unreadiness !== undefined)?.unreadiness,
    unsettled: () => parts.reduce((sum, part) => sum + (part.unsettled ?? 0), 0),
    finish: () => Promise.all(parts.map(async (part) => part.finish?.())),
    close() {
      for (const part of parts.toReversed()) part.close?.();
    },
  };
}
