import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { notRun, UsherError } from '../../protocol/errors.js';
import { oldSetsOf, type Fleet, type ServerSet } from '../../model/fleet.js';
import { idOf } from '../../model/game-server.js';
import { CALL_OPTIONS } from '../../protocol/call-options.js';
import { Mirror } from '../../store/mirror.js';
import type { Store, WatchReport } from '../../store/store.js';
import type { Inventory } from '../inventory/inventory.js';

const LONGEST_LOAD_MS = 3000;

interface Watched {
  readonly namespace: string;
  readonly fleets: Mirror<Fleet>;
  readonly sets: Mirror<ServerSet>;
}

interface KnownFleetsParts {
  readonly store: Store;
  readonly inventory: Inventory;
  readonly report: WatchReport;
  /** An empty one means all. */
  readonly namespaces: readonly string[];
  /** A Fleet's `endingAnnotations` have changed, or `isKnown` has. */
  readonly rulesChanged: () => void;
}

/** Follows Fleets and their GameServerSets, and tells the inventory which builds are old. */
export class KnownFleets {
  private readonly fleets = new Map<string, Fleet>();
  private readonly sets = new Map<string, ServerSet>();
  private readonly setsByFleet = new Map<string, Set<ServerSet>>();
  private watched: readonly Watched[] = [];
  private settled = 0;
  private loaded: Promise<void> | undefined;

  constructor(private readonly parts: KnownFleetsParts) {}

  /** Whether they are loaded, or cannot be. */
  get hasSettled(): boolean {
    return this.loaded !== undefined && this.watched.every(({ fleets, sets }) => fleets.hasSettled && sets.hasSettled);
  }

  all(): Iterable<Fleet> {
    return this.fleets.values();
  }

  get(id: string): Fleet | undefined {
    return this.fleets.get(id);
  }

  /** Whether `get` is up to date there. Then a name that it does not know is no Fleet's. */
  isCurrent(namespace: string): boolean {
    const { fleets } = this.watchedIn(namespace) ?? {};
    return fleets?.hasSettled === true && !fleets.failure;
  }

  /** Whether a Fleet that `get` lacks can be taken to have no annotations: it does not exist, or may not be read. */
  isKnown(namespace: string): boolean {
    return this.watchedIn(namespace)?.fleets.hasSettled === true;
  }

  watch(): Promise<void> {
    const { store, namespaces, report: logs } = this.parts;
    const report: WatchReport = {
      listed: logs.listed.bind(logs),
      // A cluster without Agones has no Fleets, which is no fault.
      watchFailing(resource, failure) {
        if (failure?.kind !== 'missing') logs.watchFailing(resource, failure);
      },
    };
    return (this.loaded ??= new Promise((resolve) => {
      const changed = () => {
        const settled = this.watched.filter(({ fleets }) => fleets.hasSettled).length;
        if (settled > this.settled) this.parts.rulesChanged();
        this.settled = settled;
        if (this.hasSettled) resolve();
      };
      this.watched = namespaces.map((namespace) => ({
        namespace,
        fleets: new Mirror<Fleet>({ resource: 'fleets', idOf, set: this.setFleet, changed, report }),
        sets: new Mirror<ServerSet>({ resource: 'gameserversets', idOf, set: this.setServerSet, changed, report }),
      }));
      for (const { namespace, fleets, sets } of this.watched) store.watchFleets(namespace, fleets, sets);
    }));
  }

  /** Resolves once the builds are known, or have had their time. */
  async load(): Promise<void> {
    await Promise.race([this.watch(), sleep(LONGEST_LOAD_MS, undefined, { ref: false })]);
  }

  /** Throws unless it is known which builds are old. Without the CRDs, none is. */
  checkBuildsKnown(namespace: string): void {
    const { fleets, sets } = this.watchedIn(namespace) ?? {};
    if (!fleets?.hasSettled || !sets?.hasSettled) throw notRun('Fleets are still being loaded');
    const refusal = [fleets.refusal, sets.refusal].find((each) => each?.kind === 'forbidden');
    if (!refusal) return;
    const message = `${CALL_OPTIONS.prefersNewest.header} is off, because Usher may not read Fleets and GameServerSets`;
    throw new UsherError('FAILED_PRECONDITION', `${message}: ${refusal.cause}`);
  }

  private watchedIn(namespace: string): Watched | undefined {
    return this.watched.find((each) => each.namespace === '' || each.namespace === namespace);
  }

  private readonly setFleet = (id: string, fleet: Fleet | undefined): void => {
    if (!isDeepStrictEqual(fleet?.endingAnnotations, this.fleets.get(id)?.endingAnnotations)) this.parts.rulesChanged();
    if (fleet) this.fleets.set(id, fleet);
    else this.fleets.delete(id);
    this.parts.inventory.fleetIds[fleet ? 'add' : 'delete'](id);
    this.markBuilds(id);
  };

  private readonly setServerSet = (id: string, set: ServerSet | undefined): void => {
    const fleetIdOf = ({ namespace, fleet }: ServerSet) => idOf({ namespace, name: fleet });
    const before = this.sets.get(id);
    if (before) this.setsByFleet.get(fleetIdOf(before))?.delete(before);
    if (set) {
      this.sets.set(id, set);
      this.setsByFleet.set(fleetIdOf(set), (this.setsByFleet.get(fleetIdOf(set)) ?? new Set<ServerSet>()).add(set));
    } else if (before) {
      this.sets.delete(id);
      this.parts.inventory.setBuild(before, false);
    }
    for (const each of [before, set]) if (each) this.markBuilds(fleetIdOf(each));
  };

  private markBuilds(fleetId: string): void {
    const sets = [...(this.setsByFleet.get(fleetId) ?? [])];
    if (sets.length === 0) this.setsByFleet.delete(fleetId);
    const fleet = this.fleets.get(fleetId);
    const old = fleet ? oldSetsOf(fleet, sets) : [];
    for (const set of sets) this.parts.inventory.setBuild(set, old.includes(set));
  }
}
