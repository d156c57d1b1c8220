import { idOf, isNewer, type GameServer } from '../allocation/game-server.js';
import { interpret } from '../allocation/ledger.js';
import type { WriteScheduler } from './write/write-scheduler.js';
import { KeyIndex } from './keys/key-index.js';
import type { Lanes } from './choose/lanes.js';
import type { Report } from './report.js';
import type { Watcher, WatchFailure } from '../store/store.js';

const ECHO_PATIENCE_MS = 1000;

interface Echo {
  readonly version: string;
  readonly since: number;
  readonly arrived: () => void;
}

/** One watch of GameServers: it keeps the inventory and the key index current, and knows how current they are. */
export class ServerWatch implements Watcher<GameServer> {
  readonly keys = new KeyIndex();
  /** Called when `isCurrent`, `isLagging` or `failure` may have changed. */
  onStatus: () => void = () => undefined;
  hasSynced = false;
  failure: WatchFailure | undefined;

  private staleSince: number | undefined = performance.now();
  private listedIds: Set<string> | undefined;
  private cursor = '';
  private echoes: Echo[] = [];
  private watchdog: NodeJS.Timeout | undefined;

  constructor(
    /** Empty for all. */
    readonly namespace: string,
    private readonly writes: WriteScheduler,
    private readonly lanes: Lanes,
    private readonly report: Report,
  ) {}

  /** If not, the lack of a match or of a key proves nothing. */
  get isCurrent(): boolean {
    return this.staleSince === undefined;
  }

  get staleForMs(): number {
    return this.staleSince === undefined ? 0 : performance.now() - this.staleSince;
  }

  /** One of this replica's own writes is overdue on the watch. */
  get isLagging(): boolean {
    const [oldest] = this.echoes;
    return oldest !== undefined && performance.now() - oldest.since >= ECHO_PATIENCE_MS;
  }

  covers(namespace: string): boolean {
    return this.namespace === '' || this.namespace === namespace;
  }

  hasReached(version: string): boolean {
    return !this.listedIds && !isNewer(version, this.cursor);
  }

  /** Calls back once the watch has shown everything up to `version`. */
  expect(version: string, arrived: () => void): void {
    this.echoes.push({ version, since: performance.now(), arrived });
    this.watchdog ??= setInterval(() => {
      if (this.isLagging) this.writes.reconnect();
      if (this.echoes.length === 0) this.close();
    }, ECHO_PATIENCE_MS / 4);
  }

  close(): void {
    clearInterval(this.watchdog);
    this.watchdog = undefined;
  }

  listStarted(): void {
    if (!this.listedIds) this.keys.startList();
    this.listedIds = new Set();
    this.refreshStatus();
  }

  listed(server: GameServer): void {
    this.listedIds?.add(idOf(server));
    this.takeIn(server, true);
  }

  listEnded(version: string): void {
    // A write's reply can be newer than the list, and then the server's absence from the list means nothing.
    this.dropServers((server) => !this.listedIds?.has(idOf(server)) && !isNewer(server.version, version));
    for (const id of this.keys.serverIds()) if (!this.listedIds?.has(id)) this.keys.remove(id);
    this.listedIds = undefined;
    this.hasSynced = true;
    this.report.listed('gameservers');
    this.advance(version);
    this.failing(undefined);
    this.refreshStatus();
  }

  changed(server: GameServer): void {
    this.takeIn(server, false);
    this.advance(server.version);
  }

  deleted(server: GameServer): void {
    const id = idOf(server);
    const entry = this.writes.inventory.get(id);
    this.keys.remove(id);
    if (entry) this.writes.remove(entry);
    this.advance(server.version);
  }

  rewound(): void {
    this.listStarted();
    this.dropServers(() => true);
    for (const id of this.keys.serverIds()) this.keys.remove(id);
    for (const { arrived } of this.echoes.splice(0)) arrived();
  }

  failing(failure: WatchFailure | undefined): void {
    if (!failure && !this.failure) return;
    if (failure?.cause !== this.failure?.cause) this.report.watchFailing('gameservers', failure);
    this.failure = failure;
    this.refreshStatus();
  }

  private takeIn(stored: GameServer, listed: boolean): void {
    const entry = this.writes.inventory.get(idOf(stored));
    // The key index must not learn anything ahead of the watch, as it would from a write's reply.
    const previous = entry && !isNewer(entry.observed.version, stored.version) ? entry.observed : undefined;
    const server = interpret(stored, previous, listed);
    this.keys.update(server, listed);
    this.writes.observe(server);
    if (listed || !previous) return;

    const [writer, number] = server.ledger?.writers[0] ?? [];
    const [lastWriter, lastNumber] = previous.ledger?.writers[0] ?? [];
    if (writer !== undefined && (writer !== lastWriter || number !== lastNumber))
      this.lanes.sawWriteBy(writer, server.nodeName);

    // Someone else has reused the server. Record that its old keys have ended, for replicas that did not see it.
    if (server.state === 'Allocated' && server.ledger?.keyed.length !== stored.ledger?.keyed.length) {
      void this.writes.submit(entry, { apply: (unchanged) => ({ server: unchanged }) });
    }
  }

  private dropServers(isGone: (server: GameServer) => boolean): void {
    for (const entry of this.writes.inventory.entries()) {
      if (this.covers(entry.observed.namespace) && isGone(entry.observed)) this.writes.remove(entry);
    }
  }

  private advance(version: string): void {
    this.cursor = version;
    if (this.echoes.length === 0) return;
    const wasLagging = this.isLagging;
    this.echoes = this.echoes.filter((echo) => {
      const pending = isNewer(echo.version, version);
      if (!pending) echo.arrived();
      return pending;
    });
    if (wasLagging !== this.isLagging) this.onStatus();
  }

  private refreshStatus(): void {
    if (this.listedIds || this.failure || !this.hasSynced) this.staleSince ??= performance.now();
    else this.staleSince = undefined;
    this.onStatus();
  }
}
