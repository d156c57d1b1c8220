import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { asUsherError, unavailable, UsherError } from '../../protocol/errors.js';
import type { ApiClient } from '../../store/kubernetes/client/api-client.js';
import { conditionalWrite } from '../../store/kubernetes/conditional-write.js';
import { REQUEST_TIMEOUT_MS } from './ask-api-server.js';
import type { ServerRecord } from './record.js';
import {
  decodeServedServer,
  encodeServedPatch,
  type Edit,
  type ServedServer,
  type ServedServerJson,
} from './served-server.js';

const MANAGER = 'usher-agent';
const PATIENCE_MS = 30_000;
const RETRY_MS = 500;

type Result = ServedServer | UsherError;

interface Request {
  readonly edit: Edit;
  readonly seen: ServedServer;
  readonly giveUpAt: number;
  readonly settle: (result: Result) => void;
}

/** Writes one game's edits in order. Those that arrive during a write share the next. */
export class Editor {
  private queue: Request[] = [];
  private running: Promise<void> | undefined;
  private ownStamp: string | undefined;

  constructor(
    private readonly record: ServerRecord,
    private readonly api: ApiClient,
    private readonly wrote: (outcome: string) => void,
  ) {}

  /** Resolves when nothing is left to write. */
  get idle(): Promise<void> {
    return this.running ?? Promise.resolve();
  }

  /** Resolves, once it is stored, to the server as this edit left it. It goes ahead even if its caller leaves. */
  async apply(edit: Edit): Promise<ServedServer> {
    const seen = await this.record.view();
    const result = await new Promise<Result>((settle) => {
      this.queue.push({ edit, seen, giveUpAt: performance.now() + PATIENCE_MS, settle });
      this.running ??= this.run();
    });
    if (result instanceof UsherError) throw result;
    return result;
  }

  private async run(): Promise<void> {
    for (let batch; (batch = this.queue.splice(0)).length > 0;) {
      const results = await this.commit(batch).catch((error: unknown) => batch.map(() => asUsherError(error)));
      for (const [index, result] of results.entries()) batch[index]?.settle(result);
    }
    this.running = undefined;
  }

  private async commit(batch: readonly Request[]): Promise<Result[]> {
    const { record } = this;
    const giveUpAt = batch[0]?.giveUpAt ?? 0;
    for (let isFresh = !record.isWatched; ; isFresh = true) {
      const before = { ...(record.current ?? (await record.view())), ownStamp: this.ownStamp };
      let after: ServedServer = before;
      const results = batch.map(({ edit, seen }) => {
        try {
          return (after = edit(after, seen));
        } catch (error) {
          return asUsherError(error);
        }
      });
      // A player can reach the game before the watch has brought their seat, so a refusal needs a fresh read.
      if (!isFresh && results.some((result) => result instanceof UsherError)) await record.reread();
      else if (after === before) return results;
      else if (await this.write(before, after, giveUpAt)) {
        this.ownStamp = after.ownStamp;
        return results;
      } else if (performance.now() > giveUpAt)
        throw new UsherError('ABORTED', 'other writers kept changing the GameServer');
    }
  }

  /** False if the server changed first. After an unknown outcome the same write is sent again, so it lands once at most. */
  private async write(before: ServedServer, after: ServedServer, giveUpAt: number): Promise<boolean> {
    const { record } = this;
    if (record.isGone) throw record.notFound;
    const writeId = randomBytes(9).toString('base64url');
    const patch = encodeServedPatch(before, after, writeId);
    const options = { manager: MANAGER, timeoutMs: REQUEST_TIMEOUT_MS, isWanted: () => true };
    for (let isInDoubt = false; ;) {
      const outcome = await conditionalWrite(this.api, before, patch, options);
      this.wrote(outcome.kind);
      if (outcome.kind === 'written') {
        record.observe(decodeServedServer(outcome.stored as ServedServerJson));
        return true;
      }
      if (outcome.kind === 'rejected') throw outcome.error;
      if (outcome.kind === 'conflict' || outcome.kind === 'gone') {
        if (record.current?.version === before.version) await record.reread().catch(() => undefined);
        if (record.current?.version !== before.version || outcome.kind === 'gone')
          return record.current?.writeId === writeId;
      }
      isInDoubt ||= outcome.kind === 'unknown';
      const pauseMs = outcome.kind === 'throttled' ? outcome.retryInMs : RETRY_MS;
      if (performance.now() + pauseMs > giveUpAt) {
        const cause = 'cause' in outcome ? outcome.cause : 'it is overloaded';
        throw unavailable(`the API server ${isInDoubt ? 'may not have taken' : 'did not take'} the write: ${cause}`);
      }
      await sleep(pauseMs);
    }
  }
}
