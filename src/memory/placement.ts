import { bestAddress, idOf, type GameServer } from '../allocation/game-server.js';
import { fingerprint } from '../allocation/request.js';
import type { NodeManifest } from './manifests.js';
import type { MemoryCluster } from './memory-cluster.js';
import type { Template } from './template.js';

const SERVERS_PER_NODE = 50;
const ADDRESS = '127.0.0.1';
const FIRST_PORT = 7000;
const PORT_COUNT = 50_000;

interface Host {
  node: NodeManifest;
  readonly index: number;
  /** A made-up node takes only servers with the node selector that it was made for. */
  madeFor: string | undefined;
  readonly ports: Set<number>;
  servers: number;
}

/** Plays the scheduler: gives each server a node, an address and ports. It makes up nodes when the given ones will not do. */
export class Placement {
  private readonly hosts: Host[] = [];
  private readonly byName = new Map<string, Host>();
  private readonly placed = new Map<string, { readonly host: Host; readonly ports: readonly number[] }>();
  /** For each kind of server, no host before this one has room. */
  private readonly firstWithRoom = new Map<string, number>();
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
    this.byName.set(node.name, host);
    this.cluster.putNode(node);
    return host;
  }

  nodeNamed(name: string): NodeManifest | undefined {
    return this.byName.get(name)?.node;
  }

  place(template: Template): GameServer {
    const { server, hostPorts } = template;
    const host = server.nodeName
      ? (this.byName.get(server.nodeName) ?? this.makeNode(template, server.nodeName))
      : this.hostFor(template);
    for (const port of hostPorts) host.ports.add(port);
    const given = server.ports.map(({ port }) => (port ? undefined : this.freePortOn(host)));
    host.servers++;
    this.placed.set(idOf(server), { host, ports: [...hostPorts, ...given.flatMap((port) => port ?? [])] });
    const { name, addresses: onNode } = host.node;
    const address = server.address || (bestAddress(onNode) ?? ADDRESS);
    return {
      ...server,
      nodeName: name,
      address,
      addresses: [server.addresses, server.address ? [] : onNode].find(({ length }) => length > 0) ?? [
        { type: 'InternalIP', address },
      ],
      ports: server.ports.map((each, index) => ({ ...each, port: given[index] ?? each.port })),
    };
  }

  remove(id: string): void {
    const { host, ports = [] } = this.placed.get(id) ?? {};
    if (!host) return;
    this.placed.delete(id);
    host.servers--;
    for (const port of ports) host.ports.delete(port);
    this.lookAgainFrom(host);
  }

  private lookAgainFrom({ index }: Host): void {
    for (const [kind, first] of this.firstWithRoom) this.firstWithRoom.set(kind, Math.min(first, index));
  }

  private hostFor(template: Template): Host {
    const { nodeSelector, tolerations, hostPorts } = template;
    const selector = fingerprint(nodeSelector);
    const suits = ({ ready, cordoned, labels, taints }: NodeManifest) =>
      ready &&
      !cordoned &&
      [...nodeSelector].every(([key, value]) => labels.get(key) === value) &&
      taints.every((key) => tolerations.includes(key) || tolerations.includes(''));
    const fits = ({ node, madeFor, servers, ports }: Host) =>
      servers < SERVERS_PER_NODE &&
      !hostPorts.some((port) => ports.has(port)) &&
      (madeFor === undefined ? suits(node) : madeFor === selector);

    const kind = selector + fingerprint([tolerations, hostPorts]);
    let index = this.firstWithRoom.get(kind) ?? 0;
    for (let host; (host = this.hosts[index]) && !fits(host);) index++;
    this.firstWithRoom.set(kind, index);
    return this.hosts[index] ?? this.makeNode(template);
  }

  private makeNode({ nodeSelector }: Template, given?: string): Host {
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
    for (let tries = 0; tries < PORT_COUNT; tries++) {
      const port = FIRST_PORT + (this.portsGiven++ % PORT_COUNT);
      if (ports.has(port)) continue;
      ports.add(port);
      return port;
    }
    throw new Error(`Node ${node.name} has no free port`);
  }
}
