import { OUT_OF_REACH_MS } from '../../protocol/call-options.js';
import type { Place } from '../../routing/rank.js';
import { UNNAMED, type Pod, type Home } from './pod.js';

/** A cluster whose Pods have left DNS may well be back, with its servers. */
const GONE_AFTER_MS = 300_000;
/** Its matches may run on for longer. */
const FORGOTTEN_AFTER_MS = 24 * 3_600_000;
const ID_SHOWN = 6;

/** The Pods that say they are in one cluster. */
export class PodGroup {
  readonly name: string;
  id: string;
  /** The cluster set that all its Pods serve. Empty if there is none. */
  set = '';
  /** Empty once they have left DNS. */
  pods: Pod[] = [];
  /** Another cluster has the same name. */
  hasTwin = false;
  place: Place;
  /** It was draining, and had no match, when it was last heard. */
  isDrained = false;
  /** Only other replicas have heard from it. */
  isHearsay = false;
  /** When it was last in DNS. */
  seenAt = performance.now();
  /** One that is not serving when it is first seen may be in a blip. */
  servedAt = performance.now();

  constructor({ name, id }: Pick<Home, 'name' | 'id'>) {
    [this.name, this.id] = [name, id];
    this.place = { region: name, priority: 0 };
  }

  /** For messages. */
  get label(): string {
    return this.hasTwin ? `${this.name}#${this.id.slice(0, ID_SHOWN)}` : this.name;
  }

  get isServing(): boolean {
    return this.pods.some(({ state }) => state === 'serving');
  }

  /** How much longer a call should wait for one of its Pods to serve. */
  get graceMsLeft(): number {
    return Math.max(0, this.lastServedAt + OUT_OF_REACH_MS - performance.now());
  }

  get isOutOfReach(): boolean {
    return this.graceMsLeft === 0;
  }

  get outOfDnsMs(): number {
    return this.pods.length > 0 ? 0 : performance.now() - this.seenAt;
  }

  get isGone(): boolean {
    return this.outOfDnsMs > GONE_AFTER_MS;
  }

  /** How much longer it is remembered, if it stays out of DNS. */
  get memoryMsLeft(): number {
    return (this.isDrained ? GONE_AFTER_MS : FORGOTTEN_AFTER_MS) - this.outOfDnsMs;
  }

  /** Why none of its Pods can be used. */
  get cause(): string {
    const causes = this.pods.map(({ address, cause }) => `${address}: ${cause || 'not ready'}`);
    return (
      causes.join('; ') ||
      (this.isHearsay ? 'other Pods know it, but it has never answered here' : 'its Pods have left DNS')
    );
  }

  /** A Pod of an earlier release sends no id, and counts as one of those with its name. */
  isHome({ name, id }: Pick<Home, 'name' | 'id'>): boolean {
    return name === this.name && (id === this.id || id === '' || this.id === '');
  }

  /** `staying` are the Pods that are still in DNS, and know better when they last served. */
  clear(staying: readonly Pod[]): void {
    for (const pod of this.pods) if (!staying.includes(pod)) this.servedAt = Math.max(this.servedAt, pod.servedAt);
    if (this.pods.length > 0) {
      this.seenAt = performance.now();
      this.isDrained = this.pods.every(({ isDrained }) => isDrained);
    }
    this.pods = [];
  }

  add(pod: Pod, { id, set, place }: Home): void {
    this.id ||= id;
    this.isHearsay = false;
    // During a rollout its Pods may differ, and every replica must take the same one's word.
    if (this.pods.every(({ address }) => pod.address < address)) this.place = place;
    this.set = this.pods.length === 0 || this.set === set ? set : '';
    this.pods.push(pod);
  }

  private get lastServedAt(): number {
    return Math.max(this.servedAt, ...this.pods.map(({ servedAt }) => servedAt));
  }
}

/** Groups Pods by what they last said. One that has never answered belongs to no cluster. */
export class PodGroups<Group extends PodGroup> {
  /** By name, with those that have left DNS and are remembered. */
  known: readonly Group[] = [];

  /** The names of those that need not be remembered. */
  removed: readonly string[] = [];

  constructor(readonly create: (home: Pick<Home, 'name' | 'id'>) => Group) {}

  /** Any Pod answers for all of these clusters. */
  get isOneSet(): boolean {
    const set = this.known[0]?.set;
    return Boolean(set) && this.known.every((cluster) => cluster.set === set);
  }

  /** `heardOf` are new ones that only others have seen. */
  update(pods: readonly Pod[], heardOf: readonly Group[] = []): void {
    const all = [...this.known, ...heardOf];
    const podsBefore = new Map(all.map((cluster) => [cluster, cluster.pods]));
    for (const cluster of all) cluster.clear(pods);
    for (const pod of pods) {
      const { home } = pod;
      if (!home) continue;
      let cluster = all.find((each) => each.isHome(home));
      if (!cluster) all.push((cluster = this.create(home)));
      cluster.add(pod, home);
    }
    // A Pod that now sends another name has not left, and nor has a cluster whose new Pods do.
    const isRemembered = (cluster: Group) =>
      cluster.name !== UNNAMED &&
      cluster.memoryMsLeft > 0 &&
      !this.removed.includes(cluster.name) &&
      !podsBefore.get(cluster)?.some((pod) => pods.includes(pod)) &&
      !all.some(({ id, pods }) => id !== '' && id === cluster.id && pods.length > 0);
    const known = all.filter((cluster) => cluster.pods.length > 0 || isRemembered(cluster));
    for (const cluster of known) cluster.hasTwin = known.some((each) => each !== cluster && each.name === cluster.name);
    this.known = known.sort((a, b) => (a.label < b.label ? -1 : 1));
  }
}
