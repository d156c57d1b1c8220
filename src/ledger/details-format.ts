// The details of a ledger's keyed grants.
import type { Holdings, Marked, ConfirmRule, KeyedGrant, Ledger } from '../model/ledger-types.js';
import { KnownRows, type Row } from './known-rows.js';
import { array, encodeRequirements, requirements, rows, text, texts, unlessEmpty, whole } from './stored-json.js';

export const DETAILS_ANNOTATION = 'usher.dev/grant-details';
const FORMAT = 1;

/** A record, and the same with its details. */
interface Detailed {
  readonly bare: KeyedGrant;
  readonly record: KeyedGrant;
}

const detailRows = new KnownRows<Detailed>('grants');

const encodeMarked = ({ list, marks }: Marked) => [list, marks];

const encodeHoldings = ({ counts, added, shared, handedOver, hasDeleted }: Holdings) => [
  counts.map(([counter, change]) => [counter, String(change)]),
  added.map(({ list, marks, tied }) => [list, marks, tied]),
  shared.map(encodeMarked),
  handedOver.map(encodeMarked),
  Number(hasDeleted),
];

const encodeRule = ({ withinMs, labels, awaited, holdsReply }: ConfirmRule) => [
  withinMs,
  labels ? encodeRequirements(labels) : null,
  awaited ? encodeMarked(awaited) : null,
  ...(holdsReply ? [1] : []),
];

const hasOwnDetails = ({ grantedAt, holdings }: KeyedGrant) => grantedAt !== undefined || holdings !== undefined;

export const hasDetails = ({ keyed, unknown }: Ledger): boolean =>
  keyed.some(hasOwnDetails) || unknown.details !== undefined;

/** Undefined if there is nothing to store. */
export function encodeDetails(ledger: Ledger): string | undefined {
  if (!hasDetails(ledger)) return undefined;
  const { origin, keyed } = ledger;
  const clients = new Map<string, number>();
  const grants = keyed.filter(hasOwnDetails).map(({ serial, grantedAt = 0, client = '', holdings, pending }) => {
    if (!clients.has(client)) clients.set(client, clients.size);
    const row: unknown[] = [serial, grantedAt, clients.get(client)];
    const rule = pending?.isMet ? undefined : pending;
    if (holdings ?? rule) row.push(holdings ? encodeHoldings(holdings) : null);
    if (rule) row.push(encodeRule(rule));
    return row;
  });
  return JSON.stringify({ v: FORMAT, origin, clients: [...clients.keys()], grants, ...ledger.unknown.details });
}

const decodeMarked = ([list, marks]: unknown[]): Marked => ({ list: text(list), marks: texts(marks) });

const decodeHoldings = ([counts, added, shared, handedOver, hasDeleted]: unknown[]): Holdings => ({
  counts: rows(counts).map(([counter, change]) => [text(counter), BigInt(text(change))]),
  added: rows(added).map((row) => ({ ...decodeMarked(row), tied: texts(row[2]) })),
  shared: rows(shared).map(decodeMarked),
  handedOver: rows(handedOver).map(decodeMarked),
  hasDeleted: hasDeleted === 1,
});

const decodeRule = ([withinMs, labels, awaited, holdsReply]: unknown[]): ConfirmRule => ({
  withinMs: whole(withinMs),
  labels: labels === null ? undefined : requirements(labels),
  awaited: awaited === null ? undefined : decodeMarked(array(awaited)),
  holdsReply: holdsReply === 1,
});

function withRow(bare: KeyedGrant, row: Row<Detailed>, clients: readonly string[]): KeyedGrant {
  const [, grantedAt, clientIndex, holdings, rule] = row.cells;
  const client = text(clients[whole(clientIndex)]) || undefined;
  if (row.reading?.bare === bare && row.reading.record.client === client) return row.reading.record;
  // Every replica does this for every write, and V8 is several times slower at a spread that gains fields.
  const record = Object.assign({}, bare, {
    grantedAt: whole(grantedAt) || undefined,
    client,
    holdings: holdings ? decodeHoldings(array(holdings)) : undefined,
    pending: rule ? decodeRule(array(rule)) : undefined,
  });
  row.reading = { bare, record };
  return record;
}

/** Unreadable details count as none, and so do those of another ledger. That is the safe side: nothing lapses. */
export function withDetails(ledger: Ledger | undefined, annotation: string | undefined): Ledger | undefined {
  if (!ledger || annotation === undefined) return ledger;
  try {
    const parsed = detailRows.parse(annotation);
    const { v, origin, clients: names, grants, ...rest } = parsed.fields;
    if (v !== FORMAT || origin !== ledger.origin) return ledger;
    const clients = texts(names);
    const bySerial = new Map<number, Row<Detailed>>();
    for (const row of parsed.rows) bySerial.set(whole(row.cells[0]), row);
    const keyed = ledger.keyed.map((record) => {
      const row = bySerial.get(record.serial);
      return row ? withRow(record, row, clients) : record;
    });
    return { ...ledger, keyed, unknown: { ...ledger.unknown, details: unlessEmpty(rest) } };
  } catch {
    return ledger;
  }
}
