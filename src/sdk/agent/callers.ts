import { setTimeout as sleep } from 'node:timers/promises';
import { UsherError } from '../../protocol/errors.js';
import type { Exchange, Caller } from '../../net/transport/exchange.js';
import type { Pod } from './pod.js';
import type { Pods } from './pods.js';
import type { Quotas } from './quotas.js';
import { unauthenticated, type Tokens } from './tokens.js';

const RECHECK_MS = 50;
const WATCH_LAG_MS = 1000;
/** A game can start, and call, before the kubelet has reported its Pod's address. */
const KUBELET_LAG_MS = 10_000;
const USE_A_TOKEN = 'present a Pod-bound ServiceAccount token as "authorization: Bearer TOKEN"';

export const TOO_MANY_CALLS = new UsherError('RESOURCE_EXHAUSTED', 'this Pod is making too many calls');

export type Sender = Pick<Exchange, 'caller' | 'headers'>;

const tokenIn = (headers: Sender['headers']): string | undefined =>
  /^Bearer +(\S+)$/i.exec(headers.authorization ?? '')?.[1];

/** What is known of one connection. */
interface Binding {
  /** Set once, so that a connection never passes from one Pod to the next at its address. */
  podUid: string | undefined;
  /** Shared by the calls that wait for it, which keeps them in order. */
  confirming: Promise<Pod> | undefined;
}

/** Tells which Pod is calling, and refuses whenever that is in doubt. */
export class Callers {
  private readonly bindings = new WeakMap<Caller, Binding>();

  constructor(
    private readonly pods: Pods,
    private readonly tokens: Tokens,
    private readonly quotas: Quotas,
  ) {}

  /** The Pod to charge for a request that has only begun to arrive, if that can be told without asking. */
  presumedUid({ caller, headers }: Sender): string | undefined {
    const token = tokenIn(headers);
    return this.pods.gameAt(caller.address)?.uid ?? (token === undefined ? undefined : this.tokens.knownUidOf(token));
  }

  /** A health ping is `isHarmless`: it goes by the watch alone, so that it costs no read and outlasts an outage. */
  async identify({ caller, headers }: Sender, isHarmless = false): Promise<Pod> {
    const token = tokenIn(headers);
    if (token !== undefined) return this.byToken(caller, token);

    const binding = this.bindings.get(caller) ?? { podUid: undefined, confirming: undefined };
    this.bindings.set(caller, binding);
    const [pod, rival] = this.pods.at(caller.address);
    const isAlone = pod && !rival && !pod.usesHostNetwork;
    if (isAlone && (binding.podUid === undefined ? isHarmless : binding.podUid === pod.uid)) return pod;
    if (!this.quotas.mayCheck(caller.address)) {
      // A relay sends its token only once it is asked to, however many others share its address.
      if (this.pods.gameAt(caller.address)) throw TOO_MANY_CALLS;
      throw unauthenticated(`no game has the address ${caller.address} to itself; ${USE_A_TOKEN}`);
    }
    return (binding.confirming ??= this.byAddress(caller, binding).finally(() => (binding.confirming = undefined)));
  }

  private async byToken(caller: Caller, token: string): Promise<Pod> {
    const pod = await this.tokens.podOf(token, (claimedUid) => {
      if (!this.quotas.mayCheck(caller.address, claimedUid)) throw TOO_MANY_CALLS;
    });
    // A game speaks only for itself. A Pod that runs none may be a proxy.
    const holders = this.pods.at(caller.address).filter(({ owner, usesHostNetwork }) => owner && !usesHostNetwork);
    if (holders.length === 0 || holders.includes(pod)) return pod;
    throw unauthenticated(`the token is not that of the Pod at ${caller.address}`);
  }

  private async byAddress({ address }: Caller, binding: Binding): Promise<Pod> {
    const begun = performance.now();
    for (let patienceMs = WATCH_LAG_MS; ;) {
      await Promise.all(this.pods.at(address).flatMap((pod) => (pod.usesHostNetwork ? [] : [this.pods.confirm(pod)])));
      const found = this.pods.at(address);
      const [pod, rival] = found;
      if (found.some(({ usesHostNetwork }) => usesHostNetwork))
        throw unauthenticated(`${address} is the node's address; ${USE_A_TOKEN}`);
      if (binding.podUid !== undefined && !found.some(({ uid }) => uid === binding.podUid)) {
        throw unauthenticated('the Pod that opened this connection is gone');
      }
      // A terminating Pod may have lost its address already, to one whose address is not reported yet.
      const doubt = !pod
        ? `no live Pod on this node has the address ${address}`
        : rival || (pod.isTerminating && this.pods.hasUnaddressed)
          ? `more than one Pod may have the address ${address}`
          : undefined;
      if (pod && doubt === undefined) {
        binding.podUid = pod.uid;
        return pod;
      }
      if (this.pods.hasUnaddressed) patienceMs = KUBELET_LAG_MS;
      if (performance.now() - begun > patienceMs) throw unauthenticated(`${doubt ?? ''}; ${USE_A_TOKEN}`);
      await sleep(RECHECK_MS);
    }
  }
}
