import { MemoryCluster } from '../../dist/store/memory/memory-cluster.js';

/** Other resources use up revisions too, so a lost version is not soon given out again. */
const OTHER_REVISIONS = 100_000;

/** A memory cluster with what can be wrong with a whole control plane: outages, webhooks and restores. */
export class SimulatedControlPlane extends MemoryCluster {
  isDown = false;
  /** By namespace: "strips", "fails", "hangs" or "throttles". */
  webhooks = new Map();
  restores = 0;
  /** Nodes that cannot reach it. */
  cutOffNodes = new Set();
  /** Told when `isDown` or `cutOffNodes` changes. */
  outageListeners = new Set();
  leaseOf = {};
  /** Told of each Node's Lease as it is renewed. */
  leaseListeners = new Set();

  /** Without one, it takes any number of writes at once. */
  writeLimit;

  reaches(nodeName) {
    return !this.isDown && !this.cutOffNodes.has(nodeName);
  }

  setCutOff(nodeName, isCutOff) {
    this.cutOffNodes[isCutOff ? 'add' : 'delete'](nodeName);
    for (const listener of this.outageListeners) listener();
  }

  /** As the Node's kubelet does. */
  keepRenewingLease(nodeName) {
    const renewedEveryMs = 10_000;
    setInterval(() => {
      const lease = { nodeName, renewal: String(Date.now()), renewedEveryMs };
      if (this.reaches(nodeName))
        for (const listener of this.leaseListeners) listener((this.leaseOf[nodeName] = lease));
    }, renewedEveryMs);
    this.leaseOf[nodeName] = { nodeName, renewal: '', renewedEveryMs };
  }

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
