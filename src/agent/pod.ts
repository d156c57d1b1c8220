import type { KubernetesObject, Maybe } from '../kubernetes/objects.js';

export interface PodPort {
  readonly name?: string;
  readonly protocol?: string;
  readonly containerPort: number;
  readonly hostPort?: number;
}

/** The GameServer that a Pod runs. */
export interface Owner {
  readonly namespace: string;
  readonly name: string;
  readonly uid: string;
}

export interface Pod {
  readonly namespace: string;
  readonly name: string;
  readonly uid: string;
  readonly version: string;
  readonly addresses: readonly string[];
  readonly usesHostNetwork: boolean;
  /** A finished Pod still shows its address, though it has given it up. */
  readonly isFinished: boolean;
  readonly isTerminating: boolean;
  readonly ports: readonly PodPort[];
  readonly owner: Owner | undefined;
}

type Containers = Maybe<readonly { readonly ports?: Maybe<readonly PodPort[]> }[]>;

export interface PodJson extends KubernetesObject {
  readonly spec?: {
    readonly hostNetwork?: boolean;
    readonly containers?: Containers;
    readonly initContainers?: Containers;
  };
  readonly status?: { readonly phase?: string; readonly podIPs?: Maybe<readonly { readonly ip: string }[]> };
}

export function decodePod({ metadata, spec, status }: PodJson): Pod {
  const { namespace = '', name, uid = '', resourceVersion: version = '' } = metadata;
  const owners = metadata.ownerReferences?.filter(
    ({ kind, apiVersion }) => kind === 'GameServer' && apiVersion.startsWith('agones.dev/'),
  );
  const owner = owners?.length === 1 ? owners[0] : undefined;
  return {
    namespace,
    name,
    uid,
    version,
    addresses: status?.podIPs?.map(({ ip }) => ip) ?? [],
    usesHostNetwork: spec?.hostNetwork ?? false,
    isFinished: status?.phase === 'Succeeded' || status?.phase === 'Failed',
    isTerminating: Boolean(metadata.deletionTimestamp),
    ports: [...(spec?.containers ?? []), ...(spec?.initContainers ?? [])].flatMap(({ ports }) => ports ?? []),
    owner: owner && { namespace, name: owner.name, uid: owner.uid },
  };
}
