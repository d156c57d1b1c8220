import type { ClusterNode, GameServer } from '../model/game-server.js';
import { systemClock, type Clock } from '../protocol/timing.js';
import { Mirror } from '../store/mirror.js';
import type { Store } from '../store/store.js';
import { Chooser } from './choose/chooser.js';
import { Lanes } from './choose/lanes.js';
import { WaitingRoom } from './choose/waiting-room.js';
import { Closings } from './closings.js';
import { Endings } from './endings/endings.js';
import { DEFAULT_QUIET_MS } from './endings/quiet-time.js';
import { KnownFleets } from './fleets/known-fleets.js';
import { GiveBacks } from './grants/give-backs.js';
import { GrantCalls } from './grants/grant-calls.js';
import { UnownedGrants } from './grants/unowned-grants.js';
import { Inventory, type FleetDemand } from './inventory/inventory.js';
import type { Entry } from './inventory/listing.js';
import { KeyIndex } from './keys/key-index.js';
import { KeyedCalls } from './keys/keyed-calls.js';
import { NodeContact } from './lapses/node-contact.js';
import { PendingGrants } from './lapses/pending-grants.js';
import { DEFAULT_SIDECAR_DELAY_MS, SidecarDelays, type SidecarSetup } from './lapses/sidecar-delays.js';
import type { Report } from './report.js';
import { ServerPages } from './server-pages.js';
import { ServerWatch, type WatchListener } from './watch/server-watch.js';
import { Contention } from './write/contention.js';
import { writeNamer } from './write/write-namer.js';
import type { QueueParts } from './write/write-queue.js';
import { WriteScheduler, type WriteLimits } from './write/write-scheduler.js';
import { Writes } from './write/writes.js';

// Between these two, a watch counts as behind if it lags by over half a write.
const NEGLIGIBLE_LAG_MS = 25;
const TELLING_LAG_MS = 100;
const LONGEST_TURN_WAIT_MS = 100;
/** With fewer, yielding a server to the others costs more time than it saves. */
const REPLICAS_THAT_YIELD = 5;

export interface AllocatorSetup {
  /** Unique to this process, also in its last six characters. */
  readonly replica: string;
  /** Empty for all. */
  readonly namespaces: readonly string[];
  readonly limits: WriteLimits;
  readonly report: Report;
  readonly random: () => number;
  /** Times lapses, releases and give-backs. */
  readonly clock?: Clock;
  readonly sidecars?: Partial<SidecarSetup>;
  /** How long an empty server's game has to object before the server ends. */
  readonly quietMs?: number;
  /** It opens no Ready server. */
  readonly isDraining?: boolean;
  /** A Node with one of these taints is being removed, and counts as cordoned. */
  readonly leavingTaints?: readonly string[];
  /** Told of each version of a server that a list or the watch shows. */
  readonly onSeen?: (entry: Entry, server: GameServer, isListed: boolean) => void;
  /** For the capacity call: the Fleets that the autoscaler webhook sizes. */
  readonly sizedFleets?: () => readonly { namespace: string; name: string; demand: FleetDemand }[];
}

export type Core = ReturnType<typeof buildCore>;

/** All the wiring between the allocator's parts. Nothing is watched or written yet. */
export function buildCore(store: Store, setup: AllocatorSetup, statusChanged: WatchListener['statusChanged']) {
  const { replica, report, random, clock = systemClock, leavingTaints = [], quietMs = DEFAULT_QUIET_MS } = setup;
  const namespaces = setup.namespaces.length > 0 ? setup.namespaces : [''];
  const inventory: Inventory = new Inventory((entry) => {
    room.offer(entry);
  });
  inventory.isDraining = setup.isDraining === true;
  const room = new WaitingRoom(inventory);
  const lanes = new Lanes(replica);
  const contention = new Contention();
  const nodeContact = new NodeContact(clock, store, report);
  const sidecars = new SidecarDelays(clock, nodeContact, {
    delayMs: DEFAULT_SIDECAR_DELAY_MS,
    mayPredateReplica: true,
    ...setup.sidecars,
  });
  const scheduler = new WriteScheduler(store, setup.limits, {
    waited(ms) {
      report.queued(ms / 1000);
    },
    ended(namespace, outcome, begun) {
      const tookMs = performance.now() - begun;
      report.wrote(outcome.kind, tookMs / 1000);
      sidecars.wrote(namespace, outcome, tookMs);
    },
  });
  const newWrite = writeNamer(replica, random, store.now.bind(store));

  const isBehind = ({ progress }: ServerWatch) =>
    progress.lagMs > Math.min(Math.max(NEGLIGIBLE_LAG_MS, scheduler.usualWriteMs / 2), TELLING_LAG_MS);

  function watchOf({ observed: { namespace } }: Entry): ServerWatch {
    const watch = watches.find((each) => each.covers(namespace));
    if (!watch) throw new Error(`no watch covers namespace ${namespace}`);
    return watch;
  }

  /** Taking turns needs a watch that shows whose turn it is. Without one, a contended server is read first. */
  function approach(entry: Entry): ReturnType<QueueParts['approach']> {
    const { usualWriteMs } = scheduler;
    if (isBehind(watchOf(entry))) {
      const yieldMs = lanes.count < REPLICAS_THAT_YIELD ? 0 : contention.yieldMs(entry, usualWriteMs);
      const turnInMs = Math.min(LONGEST_TURN_WAIT_MS, yieldMs);
      return { type: 'submitted', isStale: turnInMs > 0 || contention.isStale(entry, usualWriteMs / 2), turnInMs };
    }
    const turnInMs = Math.min(LONGEST_TURN_WAIT_MS, lanes.turnsAhead(entry.observed) * usualWriteMs);
    return { type: 'submitted', isStale: false, turnInMs };
  }

  const writes = new Writes({
    inventory,
    store,
    scheduler,
    contention,
    report,
    newWrite,
    approach,
    repliesAbout: (entry) => watchOf(entry).repliesAbout(entry),
    progressed: room.unblock.bind(room),
  });
  const chooser = new Chooser({ inventory, writes, room, lanes, contention, random, isBehind });
  const rulesChanged = () => {
    endings.rulesChanged();
  };
  const fleets = new KnownFleets({ store, inventory, report, namespaces, rulesChanged });
  const shared = { clock, inventory, writes, store, sidecars, report, random };
  const endings: Endings = new Endings({ ...shared, fleets, quietMs, watchOf });
  const giveBacks = new GiveBacks({ ...shared, endings });
  const unowned = new UnownedGrants(giveBacks, writes, random);
  const keyedCalls = new KeyedCalls({ inventory, writes, chooser, giveBacks, replica });
  const grantCalls = new GrantCalls({ ...shared, endings });
  const pendingGrants = new PendingGrants({ ...shared, endings, replica });

  const listener: WatchListener = {
    statusChanged,
    seen(entry, server, seenIn) {
      endings.seen(entry, server, seenIn);
      setup.onSeen?.(entry, server, seenIn !== 'watch');
    },
    observed(entry, afterGap) {
      sidecars.changed(entry);
      writes.observed(entry, afterGap);
    },
    opened: contention.opened.bind(contention),
    deleted(entry) {
      writes.deleted(entry);
      endings.deleted(entry);
    },
    watched(entry, { server, stored, ledger }) {
      lanes.sawChange(server, ledger);
      unowned.correctLedger(entry, server, stored);
    },
  };
  const watches: readonly ServerWatch[] = namespaces.map((namespace) => {
    const keys = new KeyIndex({
      arrived(watched) {
        keyedCalls.arrived(watched);
        pendingGrants.arrived(watch, watched);
      },
      left(watched) {
        keyedCalls.left(watched);
        pendingGrants.left(watched);
      },
      confirmed(watched) {
        pendingGrants.confirmed(watch, watched);
      },
      duplicated(watched) {
        unowned.giveBackDuplicate(watch, watched);
      },
    });
    const watch: ServerWatch = new ServerWatch(namespace, { clock, inventory, keys, store, report, listener });
    return watch;
  });
  const nodes = new Mirror<ClusterNode>({
    resource: 'nodes',
    idOf: ({ name }) => name,
    set(name, node) {
      const isLeaving = node?.taintKeys?.some((key) => leavingTaints.includes(key));
      inventory.setNode(name, node && isLeaving ? { ...node, cordoned: true } : node);
      nodeContact.nodeChanged(name, node);
    },
    report,
  });

  return {
    store,
    inventory,
    watches,
    nodes,
    fleets,
    lanes,
    scheduler,
    writes,
    newWrite,
    chooser,
    keyedCalls,
    giveBacks,
    unowned,
    grantCalls,
    pendingGrants,
    endings,
    closings: new Closings(inventory, writes),
    pages: new ServerPages(inventory),
  };
}
