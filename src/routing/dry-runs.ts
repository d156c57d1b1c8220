/** A selector's position, from its field name. One that is not in a list comes last. */
export const positionOf = (field: string): number => Number(/\[(\d+)\]$/.exec(field)?.[1] ?? Number.MAX_SAFE_INTEGER);

/** Of the clusters' dry runs, in order, the one that Allocate would follow. `matched` gives a selector's field name. */
export function bestDryRun<Run>(
  runs: readonly Run[],
  isPool: boolean,
  matched: (run: Run) => string | undefined,
): Run | undefined {
  const rankOf = (run: Run) => (isPool ? positionOf(matched(run) ?? '') : 0);
  return runs.filter((run) => matched(run) !== undefined).sort((a, b) => rankOf(a) - rankOf(b))[0];
}
