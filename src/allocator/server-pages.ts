import { setImmediate as nextTurn } from 'node:timers/promises';
import { compareText } from '../base/collections.js';
import { LAST_ALLOCATED, type GameServer } from '../model/game-server.js';
import { annotationBytes, matchesLabels } from '../model/labels.js';
import type { ServerFilter } from '../model/request.js';
import type { AllocatedServer } from './allocator.js';
import type { Inventory } from './inventory/inventory.js';

const SLICE_MS = 2;
const SERVERS_BETWEEN_CLOCK_READS = 64;
/** Well below the 4 MiB that gRPC clients accept, and quick to encode. */
const MOST_PAGE_BYTES = 1024 * 1024;

export interface ServerPage {
  /** By name. */
  readonly servers: readonly GameServer[];
  readonly hasMore: boolean;
}

const passes = (
  server: GameServer,
  { name, nodeName, labels, state, listed, allocatedBefore }: ServerFilter,
): boolean =>
  (name === undefined || server.name === name) &&
  (nodeName === undefined || server.nodeName === nodeName) &&
  (state === undefined || server.state === state) &&
  matchesLabels(labels, server.labels) &&
  (listed === undefined || server.lists.get(listed.list)?.values.includes(listed.value) === true) &&
  (allocatedBefore === undefined || Date.parse(server.annotations.get(LAST_ALLOCATED) ?? '') < allocatedBefore);

export function roughBytes({
  labels,
  annotations,
  lists,
  counters,
  ledger,
}: AllocatedServer & Partial<Pick<GameServer, 'ledger'>>): number {
  let bytes =
    200 + annotationBytes(labels) + annotationBytes(annotations) + 100 * (counters.size + (ledger?.keyed.length ?? 0));
  for (const { values } of lists.values()) for (const value of values) bytes += value.length + 4;
  return bytes;
}

/** Answers ListServers. Pages are searched one at a time and in short slices, so that calls go on meanwhile. */
export class ServerPages {
  private last: Promise<unknown> = Promise.resolve();

  constructor(private readonly inventory: Inventory) {}

  /** Stops early once `isWanted` is false. */
  page(filter: ServerFilter, isWanted: () => boolean): Promise<ServerPage> {
    const page = this.last.then(() => this.search(filter, isWanted));
    this.last = page.catch(() => undefined).then(() => nextTurn());
    return page;
  }

  private async search(filter: ServerFilter, isWanted: () => boolean): Promise<ServerPage> {
    const { namespace, pageSize, after } = filter;
    let found: GameServer[] = [];
    /** Once a page and one more are found, no later name can be among them. */
    let before: string | undefined;
    const trim = () => {
      found = found.sort((a, b) => compareText(a.name, b.name)).slice(0, pageSize + 1);
      before = found[pageSize]?.name;
    };

    let seen = 0;
    let sliceEndsAt = performance.now() + SLICE_MS;
    for (const { observed: server } of this.inventory.entries()) {
      if (seen++ % SERVERS_BETWEEN_CLOCK_READS === 0) {
        if (!isWanted()) break;
        if (performance.now() > sliceEndsAt) {
          await nextTurn();
          sliceEndsAt = performance.now() + SLICE_MS;
        }
      }
      const { name } = server;
      if (server.namespace !== namespace || name <= after || (before !== undefined && name > before)) continue;
      if (passes(server, filter) && found.push(server) > 2 * pageSize) trim();
    }
    trim();

    let bytes = 0;
    const fits = (server: GameServer, index: number) => (bytes += roughBytes(server)) <= MOST_PAGE_BYTES || index === 0;
    const servers = found.slice(0, pageSize).filter(fits);
    return { servers, hasMore: servers.length < found.length };
  }
}
