import type { Address, ClusterNode } from '../allocation/game-server.js';
import { stringMapOf, type KubernetesObject, type Maybe } from './objects.js';

export const NODES_PATH = '/api/v1/nodes';

export interface NodeJson extends KubernetesObject {
  readonly spec?: { readonly unschedulable?: boolean };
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
  };
}
