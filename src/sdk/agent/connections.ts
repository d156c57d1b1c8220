import type { Socket } from 'node:net';
import { UsherError } from '../../protocol/errors.js';
import type { Caller } from '../../net/transport/exchange.js';
import type { Pods } from './pods.js';

const PER_POD = 64;
/** A starting game opens a few connections, so a whole node that starts at once stays far below this. */
const STRANGERS = { least: 512, perPod: 16 };
const KEEP_ALIVE_MS = 15_000;

interface Link {
  readonly socket: Socket;
  readonly caller: Caller;
  /** The Pods whose calls it has carried. A proxy's connection has several. */
  readonly users: Set<string>;
  /** The Pod that it counts against. A stranger's has none. */
  holder: string | undefined;
}

/** Links by a key, each group in the order of arrival. */
class Groups {
  size = 0;
  private readonly byKey = new Map<string, Set<Link>>();

  get largest(): ReadonlySet<Link> {
    return [...this.byKey.values()].reduce((most, each) => (each.size > most.size ? each : most), new Set());
  }

  count(key: string): number {
    return this.byKey.get(key)?.size ?? 0;
  }

  add(key: string, link: Link): void {
    this.byKey.set(key, (this.byKey.get(key) ?? new Set<Link>()).add(link));
    this.size++;
  }

  delete(key: string, link: Link): void {
    if (this.byKey.get(key)?.delete(link)) this.size--;
    if (this.count(key) === 0) this.byKey.delete(key);
  }
}

/** Limits connections by Pod. An address will not do: behind a mesh, a NAT or the host's network, all games have one. */
export class Connections {
  private readonly links = new Map<Caller, Link>();
  private readonly byPod = new Groups();
  /** By address. */
  private readonly strangers = new Groups();

  constructor(private readonly pods: Pods) {
    pods.onGone.add(({ uid }) => {
      for (const link of this.links.values()) {
        link.users.delete(uid);
        if (link.holder === uid) this.move(link, [...link.users][0]);
      }
    });
  }

  admit(caller: Caller, socket: Socket): boolean {
    const holder = this.pods.gameAt(caller.address)?.uid;
    if (holder !== undefined && this.byPod.count(holder) >= PER_POD) return false;
    if (holder === undefined) this.makeRoomForStranger();
    // A Pod can vanish without closing its connections.
    socket.setKeepAlive(true, KEEP_ALIVE_MS);
    const link: Link = { socket, caller, users: new Set(), holder };
    this.links.set(caller, link);
    this.move(link, holder);
    socket.once('close', this.forget.bind(this, link));
    return true;
  }

  /** A Pod has been authenticated on this connection. Throws if that is one more than it may have. */
  use(caller: Caller, podUid: string): void {
    const link = this.links.get(caller);
    if (!link) return;
    const count = this.byPod.count(podUid);
    if (link.holder === undefined && count >= PER_POD)
      throw new UsherError('RESOURCE_EXHAUSTED', `this Pod has ${PER_POD} connections open`);
    link.users.add(podUid);
    // A proxy's pool is spread over the Pods that use it, so that it fills no one Pod's share.
    if (link.holder === undefined || count + 1 < this.byPod.count(link.holder)) this.move(link, podUid);
  }

  /** To refuse the newcomer would let idle connections shut out every game that shares their address. */
  private makeRoomForStranger(): void {
    if (this.strangers.size < STRANGERS.least + STRANGERS.perPod * this.pods.count) return;
    const [oldest] = this.strangers.largest;
    if (oldest) this.forget(oldest);
    oldest?.socket.destroy();
  }

  private move(link: Link, holder: string | undefined): void {
    this.uncount(link);
    link.holder = holder;
    if (holder === undefined) this.strangers.add(link.caller.address, link);
    else this.byPod.add(holder, link);
  }

  private forget(link: Link): void {
    this.uncount(link);
    this.links.delete(link.caller);
  }

  private uncount(link: Link): void {
    if (link.holder === undefined) this.strangers.delete(link.caller.address, link);
    else this.byPod.delete(link.holder, link);
  }
}
