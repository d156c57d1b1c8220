import { MemoryCluster } from '../../dist/memory/memory-cluster.js';

/** Other resources use up revisions too, so a lost version is not soon given out again. */
const OTHER_REVISIONS = 100_000;

/** A memory cluster with what can be wrong with a whole control plane: outages, webhooks and restores. */
export class SimulatedControlPlane extends MemoryCluster {
  isDown = false;
  /** By namespace: "strips", "fails", "hangs" or "throttles". */
  webhooks = new Map();
  restores = 0;
  /** Told when `isDown` changes. */
  outageListeners = new Set();

  write(before, after) {
    return super.write(
      before,
      this.webhooks.get(before.namespace) === 'strips' ? { ...after, ledger: undefined } : after,
    );
  }

  setDown(isDown) {
    this.isDown = isDown;
    for (const listener of this.outageListeners) listener();
  }

  /** Returns a function that goes back to this moment. With `isBumped`, revisions go on from beyond the lost ones. */
  backUp() {
    const [items, revision] = [new Map(this.servers.items), this.revision];
    this.revision += OTHER_REVISIONS;
    return (isBumped) => {
      this.restores++;
      this.revision = isBumped ? this.revision + OTHER_REVISIONS : revision;
      this.servers.items.clear();
      for (const [id, item] of items) this.servers.items.set(id, item);
    };
  }
}
