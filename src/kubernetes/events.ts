import { randomBytes } from 'node:crypto';
import type { GameServer } from '../allocation/game-server.js';
import type { ServerEvent } from '../store/store.js';
import { TokenBucket } from '../store/token-bucket.js';
import type { ApiClient } from './api-client.js';
import { pathOf } from './objects.js';

// An Event costs the API server about as much as an allocation does.
const PER_SECOND = 5;
const BURST = 25;
const TIMEOUT_MS = 5000;
const SCOPE = 'events';

/** Posts Kubernetes Events about GameServers, and drops those beyond its rate. */
export class EventRecorder {
  /** Apart, so that routine events cannot crowd out warnings. */
  private readonly buckets = {
    Normal: new TokenBucket(PER_SECOND, BURST),
    Warning: new TokenBucket(PER_SECOND, BURST),
  };

  constructor(
    private readonly api: ApiClient,
    private readonly component: string,
  ) {}

  record({ namespace, name, uid }: GameServer, event: ServerEvent): void {
    if (this.api.pauseMs(SCOPE) > 0 || !this.buckets[event.type].take()) return;
    // The caller's reply goes out first.
    setTimeout(() => {
      const now = new Date().toISOString();
      const body = JSON.stringify({
        ...event,
        metadata: { name: `${name.slice(0, 200).replace(/[.-]+$/, '')}.${randomBytes(8).toString('hex')}` },
        involvedObject: { apiVersion: 'agones.dev/v1', kind: 'GameServer', namespace, name, uid },
        source: { component: this.component },
        firstTimestamp: now,
        lastTimestamp: now,
        count: 1,
      });
      const path = pathOf('/api/v1', 'events', namespace);
      this.api
        .request({ method: 'POST', path, body, timeoutMs: TIMEOUT_MS, scope: SCOPE, isBestEffort: true })
        .catch(() => undefined);
    }, 2).unref();
  }
}
