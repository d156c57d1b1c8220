import { wasLastChangedByUsher } from '../../ledger/authorship.js';
import { emptinessOf } from '../../ledger/emptiness.js';
import { standingGrants } from '../../ledger/match.js';
import { isPending } from '../../ledger/pending.js';
import { reasonToKeep, type Circumstances, type EndingCause, type KeepReason } from '../../ledger/shutdown-guard.js';
import { endingRuleOf, type AnnotationProblem, type EndingRule } from '../../model/ending-rule.js';
import { idOf, stampOf, type GameServer } from '../../model/game-server.js';
import type { Clock } from '../../protocol/timing.js';
import type { KnownFleets } from '../fleets/known-fleets.js';
import type { Entry } from '../inventory/listing.js';
import type { SeenIn } from '../keys/key-index.js';
import type { Report } from '../report.js';
import { CountingBuilds } from './counting-builds.js';

/** One unbroken time in which this replica has seen a server empty. */
export interface Spell {
  readonly since: number;
  /** When a grant on it was last undone or confirmed, if that is later. */
  quietSince: number;
  /** The names of `usher.dev/players` by which it is empty. */
  readonly players: string | undefined;
  /** As the watch last showed it. */
  server: GameServer;
}

export type Outlook =
  /** `notBefore` leaves the quiet time out. */
  | { readonly cause: EndingCause; readonly notBefore: number; readonly keptBecause?: undefined }
  | { readonly cause?: undefined; readonly keptBecause: KeepReason | undefined };

export interface EmptyServersParts {
  readonly clock: Clock;
  readonly fleets: KnownFleets;
  readonly report: Report;
  readonly hasNoQuietTime: boolean;
  /** Something about the server may now be due. */
  readonly changed: (entry: Entry) => void;
  readonly buildCounts: () => void;
}

const undoingsOf = ({ ledger }: GameServer) => `${ledger?.match?.undone} ${ledger?.keyed.some(isPending) === true}`;
const isInMatch = ({ state, deleting }: GameServer) => state === 'Allocated' && !deleting;

/** What this replica has seen of empty servers: since when, and what their games have said meanwhile. */
export class EmptyServers {
  readonly spells = new Map<Entry, Spell>();
  readonly problems = new Map<Entry, AnnotationProblem>();
  private readonly builds = new CountingBuilds();
  /** Of servers that have `usher.dev/players`. */
  private readonly lastSeen = new WeakMap<Entry, Pick<Spell, 'server' | 'players'>>();
  /** The ledger's serial when the game objected to an ending. */
  private readonly objections = new WeakMap<Entry, number>();
  /** The generation of each server that was Allocated at a restore, until its game writes again. */
  private readonly restored = new WeakMap<Entry, number>();

  constructor(private readonly parts: EmptyServersParts) {}

  circumstancesOf(entry: Entry): Circumstances {
    const { fleets, hasNoQuietTime } = this.parts;
    const { namespace } = entry.observed;
    const isKnown = entry.fleet === '' || fleets.isKnown(namespace);
    const fleet = isKnown ? fleets.get(idOf({ namespace, name: entry.fleet }))?.endingAnnotations : 'unknown';
    return { fleet, hasNoQuietTime, isRestored: this.restored.has(entry) };
  }

  hasObjected(entry: Entry, { ledger }: GameServer): boolean {
    return ledger?.match?.ending !== undefined && this.objections.get(entry) === ledger.serial;
  }

  seen(entry: Entry, server: GameServer, seenIn: SeenIn): void {
    if (seenIn === 'backup' && isInMatch(server)) this.restored.set(entry, server.generation);
    else if (server.generation > (this.restored.get(entry) ?? Infinity)) {
      if (wasLastChangedByUsher(server) && isInMatch(server)) this.restored.set(entry, server.generation);
      else this.restored.delete(entry);
    }
    const rule = this.ruleOf(entry, server);
    this.noteProblem(entry, rule?.problem);
    const previous = this.replaceLastSeen(entry, server, rule?.players?.join());
    const ending = server.ledger?.match?.ending;
    if (!rule || !isInMatch(server) || !(rule.players ?? ending)) {
      this.spells.delete(entry);
      return;
    }
    if (rule.players && this.builds.saw(server, previous, rule.players)) this.parts.buildCounts();
    if (ending && reasonToKeep(server, ending, rule)) this.objections.set(entry, server.ledger.serial);
    if (emptinessOf(server, rule).answer === 'empty') this.prolong(entry, server, rule, seenIn);
    else this.spells.delete(entry);
    this.parts.changed(entry);
  }

  deleted(entry: Entry): void {
    this.spells.delete(entry);
    this.problems.delete(entry);
  }

  /** The empty servers that stay because their build has not been seen to count. */
  neverCounting(): Entry[] {
    // Most builds do count, and that is far cheaper to ask than a server's outlook.
    return [...this.spells.keys()].filter((entry) => {
      const players = this.spells.get(entry)?.players?.split(',');
      if (!players || this.builds.has(entry.observed, players)) return false;
      return this.outlookOf(entry, entry.observed).keptBecause === 'never_counted';
    });
  }

  /** What becomes of the server if it stays as it is in this version, which may be ahead of the watch. */
  outlookOf(entry: Entry, server: GameServer): Outlook {
    const rule = this.ruleOf(entry, server);
    const spell = this.spells.get(entry);
    if (!rule || !isInMatch(server)) return { keptBecause: undefined };
    const ending = server.ledger?.match?.ending;
    const isWatched =
      spell && stampOf(server) === stampOf(spell.server) && undoingsOf(server) === undoingsOf(spell.server);
    if (isWatched && this.restored.has(entry)) return { keptBecause: 'restored' };
    if (ending && !this.hasObjected(entry, server) && !reasonToKeep(server, ending, rule))
      return isWatched ? { cause: ending, notBefore: spell.since } : { keptBecause: undefined };
    if (rule.problem) return { keptBecause: 'bad_annotation' };

    const { players, emptyForMs } = rule;
    const hasNoGrant = server.ledger && standingGrants(server.ledger) === 0;
    const keptBecause =
      players || hasNoGrant ? reasonToKeep(server, players ? 'empty_for' : 'release', rule) : undefined;
    if (keptBecause) return { keptBecause: keptBecause === 'in_use' && players ? undefined : keptBecause };
    if (!players || !isWatched) return { keptBecause: undefined };
    if (!this.builds.has(server, players)) return { keptBecause: 'never_counted' };
    return emptyForMs ? { cause: 'empty_for', notBefore: spell.since + emptyForMs } : { keptBecause: 'only_reported' };
  }

  /** Undefined until its Fleet is known. */
  private ruleOf(entry: Entry, server: GameServer): EndingRule | undefined {
    const { fleet } = this.circumstancesOf(entry);
    return fleet === 'unknown' ? undefined : endingRuleOf(server, fleet);
  }

  /** Returns the version before, unless the names have changed. */
  private replaceLastSeen(entry: Entry, server: GameServer, players: string | undefined) {
    const last = this.lastSeen.get(entry);
    if (players === undefined) this.lastSeen.delete(entry);
    else this.lastSeen.set(entry, { server, players });
    return last?.players === players ? last?.server : undefined;
  }

  private prolong(entry: Entry, server: GameServer, rule: EndingRule, seenIn: SeenIn): void {
    const now = this.parts.clock.now();
    const players = rule.players?.join();
    const spell = this.spells.get(entry);
    // A player may have come and gone between two lists.
    const mayHavePlayed = seenIn !== 'watch' && server.generation !== spell?.server.generation;
    if (!spell || spell.players !== players || stampOf(spell.server) !== stampOf(server) || mayHavePlayed) {
      this.spells.set(entry, { since: now, quietSince: now, players, server });
      return;
    }
    if (undoingsOf(server) !== undoingsOf(spell.server)) spell.quietSince = now;
    spell.server = server;
  }

  private noteProblem(entry: Entry, problem: AnnotationProblem | undefined): void {
    if (!problem) this.problems.delete(entry);
    else if (problem.cause !== this.problems.get(entry)?.cause) {
      this.problems.set(entry, problem);
      this.parts.report.badAnnotation(entry, problem);
    }
  }
}
