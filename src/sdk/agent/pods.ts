import { isNewer } from '../../model/game-server.js';
import type { ApiClient } from '../../store/kubernetes/client/api-client.js';
import { pathOf } from '../../store/kubernetes/objects.js';
import { askApiServer } from './ask-api-server.js';
import { decodePod, type Pod, type PodJson } from './pod.js';

/** No Pod is torn down and replaced at its address within this time. */
const CONFIRMED_FOR_MS = 1000;

/** The live Pods of this node, whether or not they run a game. */
export class Pods {
  /** Told of each Pod that is no longer live. */
  readonly onGone = new Set<(pod: Pod) => void>();
  private readonly byUid = new Map<string, Pod>();
  private readonly byAddress = new Map<string, readonly Pod[]>();
  private readonly confirmations = new Map<string, { readonly at: number; readonly done: Promise<void> }>();

  constructor(private readonly api: ApiClient) {}

  /** Whether some Pod may already be using an address that the kubelet has yet to report. */
  get hasUnaddressed(): boolean {
    return this.all().some(({ addresses, usesHostNetwork }) => addresses.length === 0 && !usesHostNetwork);
  }

  get count(): number {
    return this.byUid.size;
  }

  all(): Pod[] {
    return [...this.byUid.values()];
  }

  get(uid: string): Pod | undefined {
    return this.byUid.get(uid);
  }

  at(address: string): readonly Pod[] {
    return this.byAddress.get(address) ?? [];
  }

  /** The game that has this address to itself, as far as the watch knows. Any other address may stand for many. */
  gameAt(address: string): Pod | undefined {
    const [pod, rival] = this.at(address);
    return pod?.owner && !rival && !pod.usesHostNetwork ? pod : undefined;
  }

  set(uid: string, pod: Pod | undefined): void {
    const old = this.byUid.get(uid);
    for (const address of old?.addresses ?? []) {
      const others = this.at(address).filter((each) => each !== old);
      if (others.length > 0) this.byAddress.set(address, others);
      else this.byAddress.delete(address);
    }
    if (pod && !pod.isFinished) {
      this.byUid.set(uid, pod);
      for (const address of pod.addresses) this.byAddress.set(address, [...this.at(address), pod]);
    } else if (old) {
      this.byUid.delete(uid);
      this.confirmations.delete(uid);
      for (const listener of this.onGone) listener(old);
    }
  }

  /** Brings one Pod up to date from the API server, because a watch can be behind without knowing it. */
  confirm(pod: Pod): Promise<void> {
    const last = this.confirmations.get(pod.uid);
    if (last && performance.now() - last.at < CONFIRMED_FOR_MS) return last.done;
    const done = this.reread(pod);
    this.confirmations.set(pod.uid, { at: performance.now(), done });
    return done;
  }

  private async reread({ namespace, name, uid, version }: Pod): Promise<void> {
    const json = (await askApiServer(this.api, pathOf('/api/v1', 'pods', namespace, name))) as PodJson | undefined;
    const fresh = json?.metadata.uid === uid ? decodePod(json) : undefined;
    const known = this.get(uid);
    const wasRestored = fresh !== undefined && isNewer(version, fresh.version);
    if (known && (!fresh || wasRestored || isNewer(fresh.version, known.version))) this.set(uid, fresh);
    if (wasRestored) this.api.noteRestore();
  }
}
