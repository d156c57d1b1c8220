import { bestAddress, idOf, type Address, type GameServer } from '../../model/game-server.js';
import { fingerprint } from '../../model/request.js';
import type { MemoryCluster } from '../../store/memory/memory-cluster.js';
import type { NodeManifest } from '../manifests/manifests.js';
import type { Taint, Toleration } from '../manifests/pod-template.js';
import { numbered } from '../manifests/ports.js';
import type { Template } from '../manifests/template.js';

const SERVERS_PER_NODE = 50;
const ADDRESS = '127.0.0.1';
const FIRST_PORT = 7000;
/** The default range of Agones' chart. Made-up nodes share an address, so a fleet that fills it goes beyond it. */
const RANGE_SIZE = 1001;
const PORT_COUNT = 50_000;

interface Host {
  node: NodeManifest;
  readonly index: number;
  /** A made-up node takes only servers with the node selector that it was made for. */
  madeFor: string | undefined;
  readonly ports: Set<number>;
  servers: number;
}

const hostPortsOf = ({ ports }: Template): number[] => ports.flatMap(({ kind, port }) => (kind === 'host' ? port : []));

const covers = ({ key, value, effect }: Toleration, taint: Taint): boolean =>
  (key === '' || key === taint.key) &&
  (value ?? taint.value) === taint.value &&
  (effect === '' || effect === taint.effect);

/** Those of a server on this machine. */
export const localAddresses = (address: string): Address[] => [
  { type: 'InternalIP', address },
  { type: 'PodIP', address },
];

function addressesOf({ server, isOutside }: Template, onNode: readonly Address[], address: string): readonly Address[] {
  if (server.addresses.length > 0) return server.addresses;
  if (isOutside) return [{ type: 'InternalIP', address }];
  return server.address || onNode.length === 0
    ? localAddresses(address)
    : [...onNode, { type: 'PodIP', address: ADDRESS }];
}

/** Plays the scheduler: gives each server a node, an address and ports. It makes up nodes when the given ones will not do. */
export class Placement {
  private readonly hosts: Host[] = [];
  private readonly byName = new Map<string, Host>();
  private readonly placed = new Map<string, { readonly host: Host; readonly ports: readonly number[] }>();
  /** For each kind of server, no host before this one has room. */
  private readonly firstWithRoom = new Map<string, number>();
  private readonly givenHosts = new Set<Host>();
  private readonly dynamicPorts = new Set<number>();
  private portsGiven = 0;

  constructor(private readonly cluster: MemoryCluster) {}

  /** Adds a Node, or changes one. */
  setNode(node: NodeManifest, madeFor?: string): Host {
    const known = this.byName.get(node.name);
    const host = Object.assign(known ?? { index: this.hosts.length, ports: new Set<number>(), servers: 0 }, {
      node,
      madeFor,
    });
    if (known) this.lookAgainFrom(host);
    else this.hosts.push(host);
    if (madeFor === undefined) this.givenHosts.add(host);
    this.byName.set(node.name, host);
    this.cluster.putNode(node);
    return host;
  }

  nodeNamed(name: string): NodeManifest | undefined {
    return this.byName.get(name)?.node;
  }

  place(template: Template): GameServer {
    const { server } = template;
    const taken = hostPortsOf(template);
    const host = server.nodeName
      ? (this.byName.get(server.nodeName) ?? this.makeNode(template, server.nodeName))
      : this.hostFor(template);
    for (const port of taken) host.ports.add(port);
    const ports = numbered(template.ports, ({ kind, port }) => {
      if (kind !== 'dynamic') return port;
      const free = this.freePortOn(host);
      taken.push(free);
      return free;
    });
    host.servers++;
    this.placed.set(idOf(server), { host, ports: taken });
    const { name, addresses: onNode } = host.node;
    const address = server.address || (bestAddress(onNode) ?? ADDRESS);
    return { ...server, nodeName: name, address, addresses: addressesOf(template, onNode, address), ports };
  }

  remove(id: string): void {
    const { host, ports = [] } = this.placed.get(id) ?? {};
    if (!host) return;
    this.placed.delete(id);
    host.servers--;
    for (const port of ports) for (const each of [host.ports, this.dynamicPorts]) each.delete(port);
    this.lookAgainFrom(host);
  }

  private lookAgainFrom({ index }: Host): void {
    for (const [kind, first] of this.firstWithRoom) this.firstWithRoom.set(kind, Math.min(first, index));
  }

  private hostFor(template: Template): Host {
    const { nodeSelector, tolerations } = template.pod;
    const hostPorts = hostPortsOf(template);
    const selector = fingerprint(nodeSelector);
    const suits = ({ ready, cordoned, labels, taints }: NodeManifest) =>
      ready &&
      !cordoned &&
      [...nodeSelector].every(([key, value]) => labels.get(key) === value) &&
      taints.every((taint) => tolerations.some((each) => covers(each, taint)));
    const fits = ({ node, madeFor, servers, ports }: Host) =>
      servers < SERVERS_PER_NODE &&
      !hostPorts.some((port) => ports.has(port)) &&
      (madeFor === undefined ? suits(node) : madeFor === selector);

    const [emptiest] =
      template.scheduling === 'Distributed'
        ? [...this.givenHosts].filter(fits).sort((a, b) => a.servers - b.servers)
        : [];
    if (emptiest) return emptiest;

    const kind = selector + fingerprint([tolerations, hostPorts]);
    let index = this.firstWithRoom.get(kind) ?? 0;
    for (let host; (host = this.hosts[index]) && !fits(host);) index++;
    this.firstWithRoom.set(kind, index);
    return this.hosts[index] ?? this.makeNode(template);
  }

  private makeNode({ pod: { nodeSelector } }: Template, given?: string): Host {
    let name = given;
    for (let number = this.hosts.length + 1; name === undefined; number++)
      if (!this.byName.has(`node-${number}`)) name = `node-${number}`;
    const labels = new Map([['kubernetes.io/os', 'linux'], ['kubernetes.io/hostname', name], ...nodeSelector]);
    return this.setNode(
      { name, labels, ready: true, cordoned: false, addresses: [], taints: [] },
      given ? 'a server that names it' : fingerprint(nodeSelector),
    );
  }

  private freePortOn({ ports, node }: Host): number {
    for (let tries = 0; tries < PORT_COUNT + RANGE_SIZE; tries++) {
      const isInRange = tries < RANGE_SIZE && this.dynamicPorts.size < RANGE_SIZE;
      const port = FIRST_PORT + (this.portsGiven++ % (isInRange ? RANGE_SIZE : PORT_COUNT));
      if (ports.has(port) || (isInRange && this.dynamicPorts.has(port))) continue;
      for (const each of [ports, this.dynamicPorts]) each.add(port);
      return port;
    }
    throw new Error(`Node ${node.name} has no free port`);
  }
}
