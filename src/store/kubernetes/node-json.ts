import type { Address, ClusterNode } from '../../model/game-server.js';
import type { NodeLease } from '../store.js';
import { stringMapOf, type KubernetesObject, type Maybe } from './objects.js';

export const NODES_PATH = '/api/v1/nodes';
export const NODE_LEASES_PATH = '/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases';
const DEFAULT_LEASE_SECONDS = 40;

export interface NodeJson extends KubernetesObject {
  readonly spec?: { readonly unschedulable?: boolean; readonly taints?: Maybe<readonly { key: string }[]> };
  readonly status?: {
    readonly conditions?: Maybe<readonly { type: string; status: string }[]>;
    readonly addresses?: Maybe<readonly Address[]>;
    readonly nodeInfo?: { readonly operatingSystem?: string };
  };
}

export function decodeNode({ metadata, spec, status }: NodeJson): ClusterNode {
  // A Node that has not reported yet is unknown, and so counts as healthy.
  const readiness = status?.conditions?.find(({ type }) => type === 'Ready')?.status ?? 'True';
  return {
    name: metadata.name,
    labels: stringMapOf(metadata.labels),
    ready: readiness === 'True',
    cordoned: spec?.unschedulable === true,
    taintKeys: spec?.taints?.map(({ key }) => key),
  };
}

interface LeaseJson extends KubernetesObject {
  readonly spec?: { readonly renewTime?: Maybe<string>; readonly leaseDurationSeconds?: number };
}

/** A kubelet renews its Lease four times within the Lease's duration. */
export const decodeLease = ({ metadata, spec }: LeaseJson): NodeLease => ({
  nodeName: metadata.name,
  renewal: spec?.renewTime ?? '',
  renewedEveryMs: (Math.max(DEFAULT_LEASE_SECONDS, spec?.leaseDurationSeconds ?? 0) * 1000) / 4,
});
