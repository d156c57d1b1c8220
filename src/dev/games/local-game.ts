import { UsherError } from '../../protocol/errors.js';
import { idOf, MAX_LIST_CAPACITY, type GameServer } from '../../model/game-server.js';
import { HealthCheck } from '../../sdk/agent/health-check.js';
import { endReservation, isOver, isReservationOver, type Setting } from '../../sdk/agent/lifecycle.js';
import type { SdkGame } from '../../sdk/agent/sdk-host.js';
import { healthRules, type Edit, type ServedServer } from '../../sdk/agent/served-server.js';
import type { Happening, MemoryCluster } from '../../store/memory/memory-cluster.js';
import type { Template } from '../manifests/template.js';

const TICK_MS = 200;
const nowInSeconds = () => Math.floor(Date.now() / 1000);

/** One server of a MemoryCluster, as its game sees and changes it. The agent's rules apply. */
export class LocalGame implements SdkGame {
  // A game may take any time to build before its first call.
  readonly healthCheck = new HealthCheck(Infinity);
  readonly setting: Setting = { readyState: 'Ready', locate: (server) => server };
  readonly editor = { apply: (edit: Edit) => Promise.resolve(edit).then(this.apply.bind(this)) };
  readonly record: SdkGame['record'] & { current: ServedServer };
  hasOpenedStream = false;
  private reservation: NodeJS.Timeout | undefined;
  private isGone = false;

  constructor(
    private readonly cluster: MemoryCluster,
    server: GameServer,
    template: Template | undefined,
  ) {
    const current: ServedServer = {
      ...server,
      stored: server,
      createdAt: nowInSeconds(),
      deletedAt: 0,
      health: template?.health ?? healthRules(undefined),
      declaredPorts: [],
      // A larger list shows that the chart's limit was raised.
      listCapacityLimit: Math.max(
        MAX_LIST_CAPACITY,
        ...Array.from((template?.server ?? server).lists.values(), (list) => list.capacity),
      ),
      reservedUntil: undefined,
      writeId: undefined,
    };
    this.record = { owner: server, current, listeners: new Set(), view: () => Promise.resolve(this.server) };
    cluster.servers.listeners.add(this.follow);
  }

  /** Once it is deleted, as it last was. */
  get server(): ServedServer {
    return this.record.current;
  }

  get isOver(): boolean {
    return isOver(this.server);
  }

  get hasStoppedPinging(): boolean {
    return !this.isOver && this.healthCheck.isOverdue(this.server.health, { awaitsProbe: false }, performance.now());
  }

  /** Throws an UsherError if the edit is refused. */
  apply(edit: Edit): ServedServer {
    const before = this.server;
    const after = edit(before, before);
    if (after === before) return before;
    if (this.isGone) throw new UsherError('NOT_FOUND', `GameServer not found: ${idOf(before)}`);
    const { state, labels, annotations, counters, lists, address, addresses, ports } = after;
    this.record.current = after;
    this.cluster.put({ ...before.stored, state, labels, annotations, counters, lists, address, addresses, ports });
    return after;
  }

  openStream(): () => void {
    this.hasOpenedStream = true;
    return () => undefined;
  }

  private readonly follow = ({ type, item }: Happening<GameServer>): void => {
    if (item.uid !== this.server.uid) return;
    this.isGone = type === 'deleted';
    const deletion = this.isGone && { deleting: true, deletedAt: nowInSeconds() };
    const server = (this.record.current = {
      ...this.server,
      ...item,
      ...deletion,
      stored: item,
    });
    if (this.isGone) this.cluster.servers.listeners.delete(this.follow);
    clearInterval(this.reservation);
    if (isReservationOver(server, Number.MAX_SAFE_INTEGER)) {
      this.reservation = setInterval(() => this.apply(endReservation(this.setting, Date.now())), TICK_MS).unref();
    }
    for (const listener of this.record.listeners) listener(server);
  };
}
