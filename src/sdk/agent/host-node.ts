import { isIP } from 'node:net';
import { quote, UsherError } from '../../protocol/errors.js';
import { bestAddress, PREFERRED_ADDRESS_TYPES, type Address, type Port } from '../../model/game-server.js';
import { isSubdomain } from '../../model/labels.js';
import type { NodeJson } from '../../store/kubernetes/node-json.js';
import type { Pod } from './pod.js';
import type { DeclaredPort, ServedServer } from './served-server.js';

export const ADDRESS_ANNOTATION = 'usher.dev/address';

/** The Node that the agent runs on. */
export interface HostNode {
  readonly name: string;
  readonly addresses: readonly Address[];
  readonly override: string | undefined;
  readonly zone: string;
  readonly os: string;
}

export const decodeHostNode = (
  { metadata: { name, labels, annotations }, status }: NodeJson,
  isStandalone: boolean,
): HostNode => ({
  name,
  addresses: status?.addresses ?? [],
  // The Agones controller would take a server whose address is not its Node's for one that has moved.
  override: isStandalone ? annotations?.[ADDRESS_ANNOTATION]?.trim() : undefined,
  zone: labels?.['topology.kubernetes.io/zone'] ?? '',
  os: labels?.['kubernetes.io/os'] ?? status?.nodeInfo?.operatingSystem ?? '',
});

const unfit = (message: string): UsherError => new UsherError('FAILED_PRECONDITION', message);

/** Where players reach the node. */
export function publicAddress({ name, addresses, override }: HostNode): string {
  if (override) {
    if (isIP(override) || isSubdomain(override.toLowerCase())) return override;
    throw unfit(`${ADDRESS_ANNOTATION} of Node ${name} is neither an IP address nor a DNS name: ${quote(override)}`);
  }
  const usable = addresses.filter(({ type, address }) => (type.endsWith('IP') ? isIP(address) : address));
  const best = bestAddress(usable);
  if (!best) throw unfit(`Node ${name} has no address of type ${PREFERRED_ADDRESS_TYPES.join(', ')}`);
  return best;
}

/** The Pod comes first, because some platforms choose host ports only when they admit it. */
function portOf(
  { name = '', portPolicy, protocol = 'UDP', containerPort, hostPort = 0 }: DeclaredPort,
  pod: Pod,
): Port {
  const sameNumber = pod.ports.filter((each) => each.containerPort === containerPort);
  const inPod =
    sameNumber.find((each) => each.protocol === protocol) ??
    sameNumber[0] ??
    pod.ports.find((each) => each.name === name);
  const isDirect = portPolicy === 'None' || pod.usesHostNetwork;
  const port =
    portPolicy === 'None' ? containerPort : (inPod?.hostPort ?? 0) || hostPort || (isDirect ? containerPort : 0);
  if (!port) throw unfit(`port ${quote(name)} has no hostPort, in the GameServer or in its Pod`);
  return { name, port };
}

/** Fills in whichever of its node, address and ports a server lacks. Throws if one cannot be known. */
export function located(server: ServedServer, pod: Pod, node: () => HostNode): ServedServer {
  const podAddresses = pod.addresses.map((address) => ({ type: 'PodIP', address }));
  const changes = {
    ...(!server.nodeName && { nodeName: node().name }),
    ...(!server.address && { address: publicAddress(node()), addresses: [...node().addresses, ...podAddresses] }),
    ...(server.ports.length < server.declaredPorts.length && {
      ports: server.declaredPorts.map((port) => portOf(port, pod)),
    }),
  };
  return Object.keys(changes).length > 0 ? { ...server, ...changes } : server;
}
