import type { Circumstances, KeepReason } from '../../ledger/shutdown-guard.js';
import type { AnnotationProblem } from '../../model/ending-rule.js';
import type { GameServer } from '../../model/game-server.js';
import type { KnownFleets } from '../fleets/known-fleets.js';
import type { Entry } from '../inventory/listing.js';
import type { SeenIn } from '../keys/key-index.js';
import { EmptyServers } from './empty-servers.js';
import { QuietTime, type QuietTimeParts } from './quiet-time.js';

/** Times are in milliseconds since the epoch. */
export interface EndingFacts {
  readonly emptySince: number | undefined;
  /** If it stays empty. */
  readonly endsAt: number | undefined;
  /** Why a server that is empty, or may be, does not end. */
  readonly keptBecause: KeepReason | undefined;
}

export interface EndingCensus {
  readonly empty: () => readonly Entry[];
  readonly neverCounting: () => readonly Entry[];
  readonly problems: ReadonlyMap<Entry, AnnotationProblem>;
}

type EndingsParts = Omit<QuietTimeParts, 'empties'> & { readonly fleets: KnownFleets };

/** Joins what this replica has seen of empty servers to the part that ends them. */
export class Endings {
  private readonly empties: EmptyServers;
  private readonly quietTime: QuietTime;
  private readonly dueReviews = new Set<'rules' | 'builds'>();

  constructor(private readonly parts: EndingsParts) {
    this.empties = new EmptyServers({
      ...parts,
      hasNoQuietTime: parts.quietMs === 0,
      changed: (entry) => {
        this.quietTime.review(entry);
      },
      buildCounts: this.reviewSoon.bind(this, 'builds'),
    });
    this.quietTime = new QuietTime({ ...parts, empties: this.empties });
  }

  get census(): EndingCensus {
    const { empties } = this;
    return {
      empty: () => [...empties.spells.keys()],
      neverCounting: () => empties.neverCounting(),
      problems: empties.problems,
    };
  }

  circumstancesOf(entry: Entry): Circumstances {
    return this.empties.circumstancesOf(entry);
  }

  /** `server` may be ahead of the watch, as it is after a release. */
  factsOf(entry: Entry, server = entry.observed): EndingFacts {
    const { clock, store, quietMs } = this.parts;
    const { since } = this.empties.spells.get(entry) ?? {};
    const { cause, keptBecause } = this.empties.outlookOf(entry, server);
    // The watch has yet to show the undoing, and the quiet time begins when it does.
    const isEnding =
      !(cause ?? keptBecause) && server.ledger?.match?.ending && !this.empties.hasObjected(entry, server);
    return {
      emptySince: since === undefined ? undefined : store.now() - (clock.now() - since),
      endsAt: this.quietTime.endsAt(entry, server) ?? (isEnding ? store.now() + quietMs : undefined),
      keptBecause,
    };
  }

  seen(entry: Entry, server: GameServer, seenIn: SeenIn): void {
    this.empties.seen(entry, server, seenIn);
  }

  deleted(entry: Entry): void {
    this.empties.deleted(entry);
    this.quietTime.deleted(entry);
  }

  /** A Fleet's annotations have changed, or have become known. */
  rulesChanged(): void {
    this.reviewSoon('rules');
  }

  close(): void {
    this.quietTime.close();
  }

  /** A list brings many such changes at once, and one pass serves them all. */
  private reviewSoon(what: 'rules' | 'builds'): void {
    if (this.dueReviews.size === 0) setImmediate(this.review);
    this.dueReviews.add(what);
  }

  private readonly review = (): void => {
    const { empties, quietTime, dueReviews } = this;
    if (dueReviews.has('rules'))
      for (const entry of this.parts.inventory.entries()) empties.seen(entry, entry.observed, 'list');
    for (const entry of empties.spells.keys()) quietTime.review(entry);
    dueReviews.clear();
  };
}
