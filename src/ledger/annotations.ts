// A ledger is stored in three annotations.
import type { Ledger } from '../model/ledger-types.js';
import { DETAILS_ANNOTATION, encodeDetails, hasDetails, withDetails } from './details-format.js';
import { decodeLedger, encodeLedger, LEDGER_ANNOTATION } from './ledger-format.js';
import { encodeMatch, hasMatchRecord, MATCH_ANNOTATION, withMatch } from './match-format.js';

export type LedgerAnnotations = Readonly<Record<string, string | undefined>>;

/** An annotation with nothing to store is undefined. */
export const annotationsOf = (ledger: Ledger): LedgerAnnotations => ({
  [LEDGER_ANNOTATION]: encodeLedger(ledger),
  [DETAILS_ANNOTATION]: encodeDetails(ledger),
  [MATCH_ANNOTATION]: encodeMatch(ledger),
});

/** Whether `annotationsOf` would fill in that annotation. */
export const needsAnnotation = (ledger: Ledger, key: string): boolean =>
  key === DETAILS_ANNOTATION ? hasDetails(ledger) : key !== MATCH_ANNOTATION || hasMatchRecord(ledger);

export const ledgerIn = (annotations: LedgerAnnotations): Ledger | undefined =>
  withMatch(
    withDetails(decodeLedger(annotations[LEDGER_ANNOTATION]), annotations[DETAILS_ANNOTATION]),
    annotations[MATCH_ANNOTATION],
  );
