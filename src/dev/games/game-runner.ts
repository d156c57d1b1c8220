import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../../protocol/errors.js';
import { idOf, type GameServer } from '../../model/game-server.js';
import { backoffMs } from '../../protocol/timing.js';
import { end } from '../../sdk/agent/lifecycle.js';
import type { Happening, MemoryCluster } from '../../store/memory/memory-cluster.js';
import { UNSTARTED, type FleetKeeper } from '../fleets/fleet-keeper.js';
import { localAddresses } from '../fleets/placement.js';
import { numbered } from '../manifests/ports.js';
import type { Template } from '../manifests/template.js';
import type { GameLog } from './game-log.js';
import { GamePorts } from './game-ports.js';
import { GameProcess, type Launch } from './game-process.js';
import { gameVariables, portVariables, withPorts } from './game-variables.js';
import { LocalGame } from './local-game.js';
import { sdkVariables, type SdkPorts } from './sdk-ports.js';

const TICK_MS = 100;
/** A tick this late means that this process was frozen, and pings may be waiting unread. */
const STALL_MS = 1000;
/** A game that has been up for this long shows that its build works. */
const PROVEN_AFTER_MS = 10_000;
const HINT_AFTER_MS = 10_000;
/** A game may call Ready a moment before it listens. */
const LISTENS_WITHIN_MS = 2000;
/** When `usher dev` itself stops, no game gets longer than this. */
const STOP_WITHIN_MS = 5000;
const BACKOFF = { firstMs: 1000, longestMs: 30_000 };

export interface RunnerSetup extends Launch {
  readonly cluster: MemoryCluster;
  readonly keeper: FleetKeeper;
  readonly sdkPorts: SdkPorts;
  readonly gameLog: GameLog;
  /** Where players reach this machine. */
  readonly address: string;
  readonly mostGames: number;
}

/** The games of one Fleet, or of one lone GameServer. */
interface Series {
  readonly name: string;
  /** The ids of servers that have no game yet. */
  readonly waiting: Set<string>;
  running: number;
  failures: number;
  pausedUntil: number;
  isPortChecked?: boolean;
}

/** Plays the kubelet: runs one process of the user's game for each server, and ends each when the other ends. */
export class GameRunner {
  private readonly allSeries = new Map<string, Series>();
  private readonly runs = new Set<Promise<void>>();
  private readonly children = new Set<GameProcess>();
  private readonly gamePorts: GamePorts;
  private readonly timer = setInterval(this.startWaiting.bind(this), TICK_MS);
  private isStopping = false;
  private hasToldOfLimit = false;

  constructor(private readonly setup: RunnerSetup) {
    this.gamePorts = new GamePorts(setup.address);
    for (const item of setup.cluster.servers.items.values()) this.follow({ type: 'changed', item });
    setup.cluster.servers.listeners.add(this.follow);
  }

  /** Resolves once every game has gone. */
  async stop(): Promise<void> {
    this.isStopping = true;
    clearInterval(this.timer);
    const limit = setTimeout(() => {
      for (const child of this.children) child.cutShort();
    }, STOP_WITHIN_MS);
    await Promise.all(this.runs);
    clearTimeout(limit);
  }

  private readonly follow = ({ type, item }: Happening<GameServer>): void => {
    const id = idOf(item);
    if (type === 'deleted') for (const { waiting } of this.allSeries.values()) waiting.delete(id);
    if (type === 'deleted' || item.state !== UNSTARTED) return;
    const name = this.setup.keeper.originOf(id);
    const key = idOf({ ...item, name });
    const series = this.allSeries.get(key) ?? { name, waiting: new Set(), running: 0, failures: 0, pausedUntil: 0 };
    this.allSeries.set(key, series);
    series.waiting.add(id);
  };

  private startWaiting(): void {
    const { cluster, keeper, mostGames, gameLog } = this.setup;
    // A failing build is tried one game at a time, and a large Fleet leaves room for the others.
    const isDue = ({ waiting, pausedUntil }: Series) => waiting.size > 0 && performance.now() >= pausedUntil;
    const next = () => [...this.allSeries.values()].filter(isDue).sort((a, b) => a.running - b.running)[0];
    for (let series; (series = next());) {
      if (this.runs.size >= mostGames) {
        if (!this.hasToldOfLimit)
          gameLog.tell(series.name, `${mostGames} games are running, so further servers wait. --max-games raises that`);
        this.hasToldOfLimit = true;
        return;
      }
      const [id = ''] = series.waiting;
      series.waiting.delete(id);
      if (series.failures > 1) series.pausedUntil = performance.now() + this.pauseOf(series);
      const server = cluster.servers.items.get(id);
      const template = keeper.templateOf(id);
      if (!server || !template) continue;
      const run: Promise<void> = this.run(server, template, series).finally(() => this.runs.delete(run));
      this.runs.add(run);
    }
  }

  private pauseOf({ failures }: Series): number {
    return backoffMs(failures - 2, BACKOFF, 0);
  }

  private async run(server: GameServer, template: Template, series: Series): Promise<void> {
    const { cluster, gameLog } = this.setup;
    const game = new LocalGame(cluster, server, template);
    const undo: (() => unknown)[] = [];
    series.running++;
    const failure = await this.launch(game, template, undo)
      .then((child) => this.supervise(game, child, series))
      .catch((error: unknown) => `it could not be started: ${messageOf(error)}`);
    if (failure !== undefined) {
      gameLog.because(failure, () => game.apply(end('Unhealthy')));
      if (++series.failures > 1) {
        series.pausedUntil = performance.now() + this.pauseOf(series);
        gameLog.tell(
          series.name,
          `its game has failed ${series.failures} times in a row, so the next starts in ${this.pauseOf(series) / 1000} s. The last time, ${failure}`,
        );
      }
    }
    for (const step of undo.reverse()) await step();
    series.running--;
  }

  private async launch(
    game: LocalGame,
    { pod, ports: plans }: Template,
    undo: (() => unknown)[],
  ): Promise<GameProcess> {
    const { sdkPorts, gameLog, address, command, cwd, env } = this.setup;
    const sdkPort = await sdkPorts.open({ gameFor: () => game });
    undo.push(() => {
      sdkPort.close();
    });
    const free = await Promise.all(plans.map(() => this.gamePorts.next()));
    const ports = numbered(plans, ({ source }) => free[source] ?? 0);
    if (!game.isOver)
      game.apply((server) => ({
        ...server,
        state: 'Scheduled',
        address,
        addresses: localAddresses(address),
        ports,
      }));
    const variables = {
      ...env,
      ...gameVariables(pod.env, game.server, { ...sdkVariables(sdkPort), ...portVariables(ports) }),
    };
    const child = new GameProcess(
      { command: withPorts(command, ports), cwd, env: variables },
      gameLog.quote.bind(gameLog, game.server.name),
    );
    this.children.add(child);
    undo.push(() => child.stop(pod.graceMs).finally(() => this.children.delete(child)));
    return child;
  }

  /** In a Pod a game listens on a fixed port, and one that does so here gets no players. */
  private async checkPort({ name, ports: [first] }: GameServer, series: Series): Promise<void> {
    if (series.isPortChecked || !first) return;
    series.isPortChecked = true;
    if (!(await this.gamePorts.isUnused(first.port))) return;
    this.setup.gameLog.tell(
      name,
      `nothing listens on its port, ${first.port}. The game must listen on PORT, which is {port} in --run; for a fixed port, use --attach`,
    );
  }

  /** Resolves when the game or its server has ended: to what went wrong, if anything did. */
  private async supervise(game: LocalGame, child: GameProcess, series: Series): Promise<string | undefined> {
    const startedAt = performance.now();
    const seen: { ending?: string; upSince?: number; match?: boolean; hint?: boolean } = {};
    void child.ended.then((ending) => (seen.ending = ending));
    game.record.listeners.add(({ state }) => {
      if (['Ready', 'Reserved', 'Allocated'].includes(state)) seen.upSince ??= performance.now();
      seen.match ||= state === 'Allocated';
    });

    for (let tickedAt = startedAt; !this.isStopping; tickedAt = performance.now()) {
      await sleep(TICK_MS);
      const now = performance.now();
      const isProven = now - (seen.upSince ?? now) > PROVEN_AFTER_MS;
      if (game.isOver) {
        if (seen.match) series.failures = 0;
        // Otherwise a game that shuts down as it starts would be started again without a pause.
        return game.server.state === 'Shutdown' && !seen.match && !isProven
          ? 'it called Shutdown as it started'
          : undefined;
      }
      if (seen.ending !== undefined) {
        if (child.hasSucceeded) {
          this.setup.gameLog.because('it ended with exit code 0', () => game.apply(end('Shutdown')));
          // Only a command that never gets as far as Ready is held back.
          if (seen.upSince !== undefined) {
            Object.assign(series, { failures: 0, pausedUntil: 0 });
            return undefined;
          }
        }
        const when = !game.healthCheck.wasHeard
          ? 'before it called the SDK'
          : seen.upSince === undefined
            ? 'before it called Ready'
            : 'without calling Shutdown';
        return `it ended with ${seen.ending} ${when}`;
      }
      if (now - tickedAt > STALL_MS) game.healthCheck.excuse(now);
      if (game.hasStoppedPinging) return 'it stopped its health pings';
      if (isProven && now - (seen.upSince ?? 0) < PROVEN_AFTER_MS + STALL_MS)
        Object.assign(series, { failures: 0, pausedUntil: 0 });
      if (now - (seen.upSince ?? now) > LISTENS_WITHIN_MS) await this.checkPort(game.server, series);
      if (!seen.hint && seen.upSince === undefined && now - startedAt > HINT_AFTER_MS) {
        seen.hint = true;
        const todo = game.healthCheck.wasHeard
          ? 'has not called Ready yet'
          : 'has not called the SDK yet, at localhost on AGONES_SDK_GRPC_PORT or AGONES_SDK_HTTP_PORT';
        this.setup.gameLog.tell(game.server.name, `its game ${todo}`);
      }
    }
    return undefined;
  }
}
