import { UNNAMED, type Backend } from './backend.js';

/** A cluster whose Pods have left DNS may well be back, with the grants that it holds. */
const REMEMBERED_MS = 300_000;

/** The Pods that go by one `usher-cluster` name. */
export interface Cluster {
  readonly name: string;
  readonly pods: readonly Backend[];
  readonly isServing: boolean;
}

/** Groups Pods by the name that they last sent. One that has never answered belongs to no cluster. */
export class Clusters {
  /** By name. */
  present: readonly Cluster[] = [];
  private readonly departedAt = new Map<string, number>();

  update(backends: readonly Backend[]): void {
    const names = new Set(backends.flatMap(({ cluster }) => cluster ?? []));
    for (const { name, pods } of this.present) {
      // A Pod that now sends another name has not left.
      const hasLeft = !names.has(name) && !pods.some((pod) => backends.includes(pod));
      if (hasLeft && name !== UNNAMED) this.departedAt.set(name, performance.now());
    }
    for (const [name, at] of this.departedAt) {
      if (names.has(name) || performance.now() - at > REMEMBERED_MS) this.departedAt.delete(name);
    }
    this.present = [...names].sort().map((name) => {
      const pods = backends.filter(({ cluster }) => cluster === name);
      return { name, pods, isServing: pods.some(({ state }) => state === 'serving') };
    });
  }

  /** Also those that have lately left DNS. */
  get known(): string[] {
    return [...this.present.map(({ name }) => name), ...this.departedAt.keys()];
  }

  isServing(name: string): boolean {
    return this.present.some((cluster) => cluster.name === name && cluster.isServing);
  }

  /** Why no Pod of that cluster can be used. */
  causeIn(name: string): string {
    const pods = this.present.find((cluster) => cluster.name === name)?.pods;
    if (pods) return pods.map(({ address, cause }) => `${address}: ${cause || 'not ready'}`).join('; ');
    if (this.departedAt.has(name) || name === UNNAMED) return 'its Pods have left DNS';
    return `no Pod has that name, only ${this.known.map((each) => JSON.stringify(each)).join(', ')}`;
  }
}
