import { UNNAMED, type Pod, type Home } from './pod.js';

/** A cluster whose Pods have left DNS may well be back, with the grants that it holds. */
const REMEMBERED_MS = 300_000;
/** For this long after a cluster last served, calls wait for it. A blip must not give its keys second servers. */
const GRACE_MS = 4000;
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
  seenAt = performance.now();
  private servedAt = -Infinity;

  constructor({ name, id }: Pick<Home, 'name' | 'id'>) {
    [this.name, this.id] = [name, id];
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
    return Math.max(0, this.lastServedAt + GRACE_MS - performance.now());
  }

  /** Why none of its Pods can be used. */
  get cause(): string {
    const causes = this.pods.map(({ address, cause }) => `${address}: ${cause || 'not ready'}`);
    return causes.join('; ') || 'its Pods have left DNS';
  }

  /** A Pod of an earlier release sends no id, and counts as one of those with its name. */
  isHome({ name, id }: Pick<Home, 'name' | 'id'>): boolean {
    return name === this.name && (id === this.id || id === '' || this.id === '');
  }

  clear(): void {
    this.servedAt = this.lastServedAt;
    if (this.pods.length > 0) this.seenAt = performance.now();
    this.pods = [];
  }

  add(pod: Pod, { id, set }: Home): void {
    this.id ||= id;
    this.set = this.pods.length === 0 || this.set === set ? set : '';
    this.pods.push(pod);
  }

  private get lastServedAt(): number {
    return Math.max(this.servedAt, ...this.pods.map(({ servedAt }) => servedAt));
  }
}

/** Groups Pods by what they last said. One that has never answered belongs to no cluster. */
export class PodGroups<Group extends PodGroup> {
  /** By name, with those that have lately left DNS. */
  known: readonly Group[] = [];

  constructor(private readonly create: (home: Home) => Group) {}

  /** Any Pod answers for all of these clusters. */
  get isOneSet(): boolean {
    const set = this.known[0]?.set;
    return Boolean(set) && this.known.every((cluster) => cluster.set === set);
  }

  update(pods: readonly Pod[]): void {
    const all = [...this.known];
    const podsBefore = new Map(all.map((cluster) => [cluster, cluster.pods]));
    for (const cluster of all) cluster.clear();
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
      performance.now() - cluster.seenAt < REMEMBERED_MS &&
      !podsBefore.get(cluster)?.some((pod) => pods.includes(pod)) &&
      !all.some(({ id, pods }) => id !== '' && id === cluster.id && pods.length > 0);
    const known = all.filter((cluster) => cluster.pods.length > 0 || isRemembered(cluster));
    for (const cluster of known) cluster.hasTwin = known.some((each) => each !== cluster && each.name === cluster.name);
    this.known = known.sort((a, b) => (a.label < b.label ? -1 : 1));
  }
}
