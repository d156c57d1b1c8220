import { connect } from 'node:http2';
import { Writable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { createLog, type Log } from '../../base/log.js';
import { Metrics } from '../../base/metrics.js';
import { Teardown } from '../../base/teardown.js';
import { messageOf } from '../../protocol/errors.js';
import { ApiClient } from '../../store/kubernetes/client/api-client.js';
import { KubernetesStore } from '../../store/kubernetes/kubernetes-store.js';
import { startServer } from '../parts/server.js';
import { SERVE_SETTINGS } from '../settings/server-settings.js';
import { readSettings } from '../settings/settings.js';
import { setEagerCompiling } from '../tune-v8.js';
import { makePracticeCalls } from './practice-calls.js';
import { PRACTICE, PracticeCluster } from './practice-cluster.js';

const HOST = '127.0.0.1';
const SETTINGS = { BIND_ADDRESS: HOST, GRPC_PORT: '0', METRICS_PORT: '-1', DISABLE_TLS: 'true' };
const POLL_MS = 10;

/** It shares nothing with the real one but its code: no setting, credential, log or metric. */
function startPracticeAllocator(server: URL) {
  const credentials = () => Promise.resolve({ headers: {}, tls: {} });
  const nowhere = new Writable({
    write(_chunk, _encoding, done) {
      done();
    },
  });
  return startServer({
    settings: readSettings(SERVE_SETTINGS, () => undefined, SETTINGS),
    home: () => ({ name: PRACTICE, id: PRACTICE }),
    store: new KubernetesStore(new ApiClient({ server, authority: () => '', credentials }, PRACTICE)),
    namespaces: [],
    multiCluster: PRACTICE,
    log: createLog('info', nowhere),
    metrics: new Metrics({ samplesProcess: false }),
  });
}

/** V8 makes code fast only once it has run thousands of times. So a new replica practises before it turns ready. */
export class WarmUp {
  private endsAt: number;

  constructor(
    mostMs: number,
    private readonly log: Log,
  ) {
    this.endsAt = performance.now() + mostMs;
  }

  get unreadiness(): string | undefined {
    return this.hasTime() ? 'warming up' : undefined;
  }

  /** It never rejects, because a cold replica serves too. */
  async run(): Promise<void> {
    if (!this.hasTime()) return;
    const begun = performance.now();
    const teardown = new Teardown();
    setEagerCompiling(true);
    try {
      const tally = await this.practise(teardown).finally(teardown.stop);
      this.log.info({ ...tally, ms: Math.round(performance.now() - begun) }, 'warmed up');
    } catch (error) {
      this.log.warn({ cause: messageOf(error) }, 'could not warm up');
    }
    setEagerCompiling(false);
    this.stop();
  }

  stop(): void {
    this.endsAt = 0;
  }

  private readonly hasTime = (): boolean => performance.now() < this.endsAt;

  private async practise(teardown: Teardown) {
    const cluster = new PracticeCluster();
    teardown.add(cluster.close.bind(cluster));
    const allocator = await startPracticeAllocator(await cluster.listen(HOST));
    teardown.add(allocator.stop.bind(allocator));
    while (!allocator.isSynced() && this.hasTime()) await sleep(POLL_MS);
    // Its calls report the error.
    const session = connect(`http://${HOST}:${allocator.ports.grpc}`).on('error', () => undefined);
    teardown.add(session.destroy.bind(session));
    return makePracticeCalls(session, this.hasTime);
  }
}
