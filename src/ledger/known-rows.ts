import { rows } from './stored-json.js';

/** About 100 rows. Fewer are quickly parsed whole. */
const LONG_ANNOTATION = 8192;
const LEDGERS_REMEMBERED = 32;
const ORIGIN = /"origin":"[^"]*"/;

export interface Row<Reading> {
  readonly cells: unknown[];
  /** Its JSON, and the start of a row after it. Empty if it is not remembered. */
  readonly text: string;
  /** What its reader has made of it. */
  reading: Reading | undefined;
}

/**
 * Parses annotations that have a row for each keyed grant. A shared server has up to 1,000, and a write changes few. So a row
 * that the last version had too is not parsed again, and keeps its reading.
 */
export class KnownRows<Reading> {
  private readonly byLedger = new Map<string, readonly Row<Reading>[]>();

  /** `field` holds the rows. */
  constructor(private readonly field: string) {}

  /** Throws if the annotation is malformed. */
  parse(annotation: string): { fields: Record<string, unknown>; rows: readonly Row<Reading>[] } {
    const opening = `"${this.field}":[`;
    const start = annotation.length < LONG_ANNOTATION ? -1 : annotation.indexOf(opening);
    if (start < 0) return this.parseWhole(annotation, () => '');

    // A copy, since a part of a string keeps the whole in memory.
    const ledger = JSON.stringify(ORIGIN.exec(annotation)?.[0] ?? '');
    const first = start + opening.length;
    let next = first;
    const known = (this.byLedger.get(ledger) ?? []).filter(({ text }) => {
      const isThere = annotation.startsWith(text, next);
      if (isThere) next += text.length - 1;
      return isThere;
    });
    const rest = annotation.slice(0, first) + annotation.slice(next);
    const { fields, rows: others } = this.parseWhole(rest, (cells) => `${JSON.stringify(cells)},[`);
    return { fields, rows: this.remember(ledger, [...known, ...others]) };
  }

  private parseWhole(annotation: string, textOf: (cells: unknown[]) => string) {
    const fields = JSON.parse(annotation) as Record<string, unknown>;
    return {
      fields,
      rows: rows(fields[this.field]).map((cells) => ({ cells, text: textOf(cells), reading: undefined })),
    };
  }

  private remember(ledger: string, all: readonly Row<Reading>[]): readonly Row<Reading>[] {
    this.byLedger.delete(ledger);
    this.byLedger.set(ledger, all);
    const [oldest = ''] = this.byLedger.keys();
    if (this.byLedger.size > LEDGERS_REMEMBERED) this.byLedger.delete(oldest);
    return all;
  }
}
