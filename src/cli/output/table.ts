import { printable } from '../../protocol/errors.js';

/** Puts a CLUSTER column before the others, if `clusters`, one for each row below the heading, are not all the same. */
export const withClusters = <Cell>(
  rows: readonly Cell[][],
  clusters: readonly (string | undefined)[],
): readonly (Cell | string)[][] =>
  new Set(clusters).size > 1
    ? rows.map((row, index) => [index === 0 ? 'CLUSTER' : (clusters[index - 1] ?? '-'), ...row])
    : rows;

/** Aligned columns. */
export function formatTable(rows: readonly (readonly (string | number)[])[]): string {
  const cells = rows.map((row) => row.map((cell) => printable(String(cell)).replaceAll('\n', '\\n')));
  const width = (column: number) => cells.reduce((widest, row) => Math.max(widest, row[column]?.length ?? 0), 0);
  const widths = (cells[0] ?? []).map((_cell, column) => width(column));
  const line = (row: string[]) => row.map((cell, column) => cell.padEnd(widths[column] ?? 0)).join('  ');
  return cells.map((row) => line(row).trimEnd()).join('\n');
}
