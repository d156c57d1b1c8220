import type { ReachableCluster } from '../scope.js';
import type { StringMap } from '../../base/collections.js';
import { stringMapOf, type KubernetesObject, type Maybe } from '../../store/kubernetes/objects.js';

/** A GameServerAllocationPolicy. */
export interface Policy {
  readonly namespace: string;
  readonly name: string;
  readonly labels: StringMap;
  readonly priority: number;
  readonly weight: number;
  readonly cluster: string;
  /** Where that cluster's servers are. */
  readonly serverNamespace: string;
  /** Empty for this cluster. */
  readonly endpoints: readonly string[];
  readonly secretName: string;
  readonly serverCa: string;
}

/** PEM text; empty where the Secret has no such key. */
export interface PeerSecret {
  readonly cert: string;
  readonly key: string;
  readonly ca: string;
}

interface PolicyJson extends KubernetesObject {
  readonly spec?: Maybe<{
    readonly priority?: number;
    readonly weight?: number;
    readonly connectionInfo?: Maybe<{
      readonly clusterName?: string;
      readonly namespace?: string;
      readonly allocationEndpoints?: Maybe<readonly string[]>;
      readonly secretName?: string;
      readonly serverCa?: Maybe<string>;
    }>;
  }>;
}

const fromBase64 = (text: Maybe<string>): string => Buffer.from(text ?? '', 'base64').toString();

export function decodePolicy({ metadata, spec }: PolicyJson): Policy {
  const info = spec?.connectionInfo;
  return {
    namespace: metadata.namespace ?? '',
    name: metadata.name,
    labels: stringMapOf(metadata.labels),
    priority: spec?.priority ?? 0,
    weight: spec?.weight ?? 0,
    cluster: info?.clusterName ?? '',
    serverNamespace: info?.namespace ?? '',
    endpoints: [...new Set(info?.allocationEndpoints)],
    secretName: info?.secretName ?? '',
    serverCa: fromBase64(info?.serverCa),
  };
}

export const decodeSecret = ({ data }: { readonly data?: Maybe<Record<string, string>> }): PeerSecret => ({
  cert: fromBase64(data?.['tls.crt']),
  key: fromBase64(data?.['tls.key']),
  ca: fromBase64(data?.['ca.crt']),
});

export const namesOf = ({ cluster, name }: Policy) => ({ name: cluster, id: '', label: cluster || name });

/** Where one policy leads. */
export interface ResolvedPolicy {
  readonly policy: Policy;
  /** Its cluster, through each of its endpoints. */
  readonly endpoints: readonly ReachableCluster[];
  /** Why the policy cannot be used, if so. */
  readonly problem: string | undefined;
}
