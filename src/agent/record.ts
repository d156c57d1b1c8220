import { UsherError } from '../allocation/errors.js';
import { idOf, isNewer } from '../allocation/game-server.js';
import type { ApiClient } from '../kubernetes/api-client.js';
import { serversPath } from '../kubernetes/game-server-json.js';
import { askApiServer } from './ask-api-server.js';
import type { Owner } from './pod.js';
import { decodeServedServer, type ServedServer, type ServedServerJson } from './served-server.js';

/** The newest known version of one GameServer, from the node's watch, a direct read or a write's reply. */
export class ServerRecord {
  readonly listeners = new Set<(server: ServedServer) => void>();
  current: ServedServer | undefined;
  /** False until its node is recorded, because the watch selects by node. */
  isWatched = false;
  isGone = false;
  private reading: Promise<ServedServer> | undefined;

  constructor(
    readonly owner: Owner,
    private readonly api: ApiClient,
  ) {}

  get notFound(): UsherError {
    return new UsherError('NOT_FOUND', `GameServer not found: ${idOf(this.owner)}`);
  }

  observe(server: ServedServer): void {
    if (!this.current || isNewer(server.version, this.current.version)) this.replace(server);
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
    if (this.current === before && fresh.version !== before?.version) this.replace(fresh);
    else this.observe(fresh);
    return this.current ?? fresh;
  }

  private replace(server: ServedServer): void {
    this.current = server;
    for (const listener of this.listeners) listener(server);
  }
}
