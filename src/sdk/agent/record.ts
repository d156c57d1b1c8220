import { isDeepStrictEqual } from 'node:util';
import { UsherError } from '../../protocol/errors.js';
import { idOf, isNewer } from '../../model/game-server.js';
import type { ApiClient } from '../../store/kubernetes/client/api-client.js';
import { serversPath } from '../../store/kubernetes/game-server-json.js';
import type { Reflector } from '../../store/kubernetes/reflector.js';
import { askApiServer } from './ask-api-server.js';
import type { Owner } from './pod.js';
import { decodeServedServer, type ServedServer, type ServedServerJson } from './served-server.js';

/** The newest known version of one GameServer, from the node's watch, a direct read or a write's reply. */
export class ServerRecord {
  readonly listeners = new Set<(server: ServedServer) => void>();
  current: ServedServer | undefined;
  isGone = false;
  /** As the watch last showed it. */
  private watched: ServedServer | undefined;
  /** The store has gone back in time since `current` was read, so its version says nothing. */
  private isOutdated = false;
  private reading: Promise<ServedServer> | undefined;

  constructor(
    readonly owner: Owner,
    private readonly api: ApiClient,
    private readonly reflector: Pick<Reflector<never>, 'noteVersion'>,
  ) {}

  /** False until its node is recorded, because the watch selects by node. */
  get isWatched(): boolean {
    return this.watched !== undefined;
  }

  get notFound(): UsherError {
    return new UsherError('NOT_FOUND', `GameServer not found: ${idOf(this.owner)}`);
  }

  observe(server: ServedServer): void {
    if (!this.current || this.isOutdated || isNewer(server.version, this.current.version)) this.take(server);
  }

  /** Undefined if the watch no longer has it. */
  watch(server: ServedServer | undefined): void {
    this.watched = server;
    if (server) this.observe(server);
  }

  /** A list is right about everything up to its revision, even where a restore has left an older version. */
  relisted(revision: string): void {
    const { watched, current } = this;
    if (!watched) this.isGone = false;
    else if (!current || !isNewer(current.version, revision)) this.take(watched);
  }

  rewound(): void {
    this.isOutdated = true;
  }

  /** Calls that wait together share one read, and so stay in order. */
  async view(): Promise<ServedServer> {
    if (this.current && (this.isWatched || this.isGone) && !this.reading) return this.current;
    return (this.reading ??= this.reread().finally(() => (this.reading = undefined)));
  }

  /** A deleted server is remembered as it last was, for a game that is still winding down. */
  async reread(): Promise<ServedServer> {
    const { namespace, name, uid } = this.owner;
    const before = this.current;
    const json = (await askApiServer(this.api, serversPath(namespace, name))) as ServedServerJson | undefined;
    // A server of the same name is another game's.
    if (json?.metadata.uid !== uid) {
      if (!this.current) throw this.notFound;
      if (!this.isGone)
        this.replace({
          ...this.current,
          deleting: true,
          deletedAt: this.current.deletedAt || Math.floor(Date.now() / 1000),
        });
      this.isGone = true;
      return this.current;
    }
    const fresh = decodeServedServer(json);
    // Even an older version is right, if the cluster was restored from a backup.
    if (this.current === before) {
      if (before && !this.isOutdated && isNewer(before.version, fresh.version)) this.api.noteRestore();
      this.take(fresh);
    } else this.observe(fresh);
    return this.current ?? fresh;
  }

  private take(stored: ServedServer): void {
    this.isGone = this.isOutdated = false;
    this.reflector.noteVersion(stored.version);
    this.replace(stored);
  }

  private replace(server: ServedServer): void {
    if (server.version === this.current?.version && isDeepStrictEqual(server, this.current)) return;
    this.current = server;
    for (const listener of this.listeners) listener(server);
  }
}
