import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { TokenBucket } from '../../base/token-bucket.js';
import type { GameServer } from '../../model/game-server.js';
import type { ServerEvent } from '../store.js';
import type { ApiClient } from './client/api-client.js';
import { pathOf } from './objects.js';

// An Event costs the API server about as much as an allocation does.
const PER_SECOND = 5;
const BURST = 25;
const MOST_OWED = 20_000;
const TIMEOUT_MS = 5000;
const SCOPE = 'events';

/**
 * Posts Kubernetes Events about GameServers, and drops those beyond its rate. They go one at a time: side by side, each
 * would need a new connection just when the API server is busiest.
 */
export class EventRecorder {
  /** Apart, so that routine events cannot crowd out warnings. */
  private readonly allowances = {
    Normal: { bucket: new TokenBucket(PER_SECOND, BURST), waiting: 0 },
    Warning: { bucket: new TokenBucket(PER_SECOND, BURST), waiting: 0 },
  };
  private lastPost = Promise.resolve();

  constructor(
    private readonly api: ApiClient,
    private readonly component: string,
  ) {}

  record(server: GameServer, { isOwed, ...event }: ServerEvent): void {
    const allowance = this.allowances[event.type];
    const hasRoom = isOwed ? allowance.waiting < MOST_OWED : allowance.waiting < BURST && allowance.bucket.take();
    if (!hasRoom || this.api.pauseMs(SCOPE) > 0) return;
    const at = new Date().toISOString();
    allowance.waiting++;
    this.lastPost = this.lastPost.then(async () => {
      // The caller's reply goes out first.
      await sleep(2, undefined, { ref: false });
      if (this.api.pauseMs(SCOPE) === 0) await this.post(server, event, at).catch(() => undefined);
      allowance.waiting--;
    });
  }

  private async post({ namespace, name, uid }: GameServer, event: ServerEvent, at: string): Promise<void> {
    const body = JSON.stringify({
      ...event,
      metadata: { name: `${name.slice(0, 200).replace(/[.-]+$/, '')}.${randomBytes(8).toString('hex')}` },
      involvedObject: { apiVersion: 'agones.dev/v1', kind: 'GameServer', namespace, name, uid },
      source: { component: this.component },
      firstTimestamp: at,
      lastTimestamp: at,
      count: 1,
    });
    const path = pathOf('/api/v1', 'events', namespace);
    await this.api.request({ method: 'POST', path, body, timeoutMs: TIMEOUT_MS, scope: SCOPE, isBestEffort: true });
  }
}
