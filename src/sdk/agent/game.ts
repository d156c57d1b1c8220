import { asUsherError, unavailable, UsherError } from '../../protocol/errors.js';
import { TokenBucket } from '../../base/token-bucket.js';
import { idOf } from '../../model/game-server.js';
import type { ApiClient } from '../../store/kubernetes/client/api-client.js';
import type { EventRecorder } from '../../store/kubernetes/events.js';
import { Editor } from './editor.js';
import { HealthCheck } from './health-check.js';
import { located, type HostNode } from './host-node.js';
import { end, endReservation, isOver, isReservationOver, type Setting } from './lifecycle.js';
import type { Pod } from './pod.js';
import type { Rate } from './quotas.js';
import type { ServerRecord } from './record.js';
import type { AgentReport } from './report.js';
import type { SdkGame } from './sdk-host.js';
import type { ServedServer } from './served-server.js';

const STREAMS_PER_POD = 32;
/** How often a server that the watch does not cover is read, and a failed chore is tried again. */
const CHORE_EVERY_MS = 1000;

export interface GameSetup {
  readonly api: ApiClient;
  readonly events: EventRecorder;
  readonly report: AgentReport;
  readonly rate: Rate;
  readonly isStandalone: boolean;
  readonly node: () => HostNode;
  readonly reconnectBy: () => number;
}

/** One game-server Pod and its GameServer. */
export class Game implements SdkGame {
  readonly editor: Editor;
  readonly healthCheck: HealthCheck;
  /** Apart, so that a game which makes too many calls is not also killed for it. */
  readonly buckets: Record<'call' | 'ping', TokenBucket>;
  readonly setting: Setting;
  private readonly streams = new Set<(reason: UsherError) => void>();
  private nextChoreAt = 0;

  constructor(
    public pod: Pod,
    readonly record: ServerRecord,
    private readonly setup: GameSetup,
  ) {
    const { api, report, rate, isStandalone, node } = setup;
    this.editor = new Editor(record, api, report.wrote);
    this.healthCheck = new HealthCheck(setup.reconnectBy());
    this.buckets = {
      call: new TokenBucket(rate.perSecond, rate.burst),
      ping: new TokenBucket(rate.perSecond, rate.burst),
    };
    this.setting = {
      readyState: isStandalone ? 'Ready' : 'RequestReady',
      locate: (server) => located(server, this.pod, node),
    };
  }

  /** A game with the Agones sidecar never calls, and must be left to that sidecar. */
  get usesAgent(): boolean {
    return this.healthCheck.wasHeard || this.record.current?.writeId !== undefined;
  }

  /** `cut` is called if the Pod goes or the agent stops. Returns a function for when the stream has closed. */
  openStream(cut: (reason: UsherError) => void): () => void {
    if (this.streams.size >= STREAMS_PER_POD)
      throw new UsherError('RESOURCE_EXHAUSTED', `this Pod has ${STREAMS_PER_POD} streams open`);
    this.streams.add(cut);
    return () => this.streams.delete(cut);
  }

  cutStreams(cause: string): void {
    for (const cut of this.streams) cut(unavailable(cause));
  }

  /** Does what is due without a call. It goes by what is stored, so a restart forgets none of it. */
  tick(now: number): void {
    if (this.pod.isStarting) this.healthCheck.stillStarting(now);
    const chore = this.usesAgent && now >= this.nextChoreAt ? this.startChore(now) : undefined;
    if (!chore) return;
    this.nextChoreAt = Infinity;
    void chore
      .catch((error: unknown) => {
        this.setup.report.choreFailed(idOf(this.record.owner), asUsherError(error).message);
      })
      .then(() => (this.nextChoreAt = performance.now() + CHORE_EVERY_MS));
  }

  private startChore(now: number): Promise<unknown> | undefined {
    const { current, isWatched, isGone, listeners } = this.record;
    if (current && !isOver(current) && this.healthCheck.isOverdue(current.health, this.pod, now))
      return this.markUnhealthy();
    if (current && isReservationOver(current, Date.now()))
      return this.editor.apply(endReservation(this.setting, Date.now()));
    return !isWatched && !isGone && (!current || listeners.size > 0) ? this.record.view() : undefined;
  }

  private async markUnhealthy(): Promise<void> {
    const ifStillSilent = (server: ServedServer) =>
      this.healthCheck.isOverdue(server.health, this.pod, performance.now())
        ? end('Unhealthy')(server, server)
        : server;
    const server = await this.editor.apply(ifStillSilent);
    if (server.state !== 'Unhealthy') return;
    this.setup.report.markedUnhealthy(idOf(server));
    this.setup.events.record(server, {
      type: 'Warning',
      reason: 'Unhealthy',
      message: 'The game stopped its health pings',
    });
  }
}
