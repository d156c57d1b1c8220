import type { KubernetesObject, Maybe } from '../../store/kubernetes/objects.js';

const AGONES_SIDECAR = 'agones-gameserver-sidecar';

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
  /** Init containers are still at work, or an image is being pulled. */
  readonly isStarting: boolean;
  /** Health checks begin with the kubelet's first probe of /gshealthz. Under Agones, a game without one gets none. */
  readonly awaitsProbe: boolean;
  readonly ports: readonly PodPort[];
  readonly owner: Owner | undefined;
}

interface Container {
  readonly name: string;
  readonly ports?: Maybe<readonly PodPort[]>;
  readonly livenessProbe?: { readonly httpGet?: { readonly path?: string } };
}

type Containers = Maybe<readonly Container[]>;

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
  const containers = [...(spec?.containers ?? []), ...(spec?.initContainers ?? [])];
  return {
    namespace,
    name,
    uid,
    version,
    addresses: status?.podIPs?.map(({ ip }) => ip) ?? [],
    usesHostNetwork: spec?.hostNetwork ?? false,
    isFinished: status?.phase === 'Succeeded' || status?.phase === 'Failed',
    isTerminating: Boolean(metadata.deletionTimestamp),
    isStarting: status?.phase === 'Pending',
    awaitsProbe: containers.some(
      (each) => each.name === AGONES_SIDECAR || each.livenessProbe?.httpGet?.path === '/gshealthz',
    ),
    ports: containers.flatMap(({ ports }) => ports ?? []),
    owner: owner && { namespace, name: owner.name, uid: owner.uid },
  };
}
