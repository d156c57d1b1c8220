import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import { FLEET_LABEL } from '../../model/game-server.js';
import { bind } from '../../net/transport/bind.js';

export const PRACTICE = 'practice';
const SERVERS = 100;
const SEATS = 20;

/** As an API server prints one, with its keys in order. */
const readyServer = (index: number, version: number) => ({
  apiVersion: 'agones.dev/v1',
  kind: 'GameServer',
  metadata: {
    annotations: { 'agones.dev/sdk-version': '1' },
    generation: 1,
    labels: { [FLEET_LABEL]: PRACTICE },
    managedFields: [{ operation: 'Update' }] as unknown,
    name: String(index),
    namespace: PRACTICE,
    ownerReferences: [{ apiVersion: 'agones.dev/v1', kind: 'GameServerSet', name: PRACTICE }],
    resourceVersion: String(version),
    uid: `uid-${version}`,
  },
  spec: { ports: [{ name: 'game' }], template: { spec: {} } },
  status: {
    address: '192.0.2.1',
    addresses: [{ address: '192.0.2.1', type: 'ExternalIP' }],
    counters: { players: { capacity: SEATS, count: 0 } },
    nodeName: `node-${index % 5}`,
    ports: [{ name: 'game', port: 7000 + index }],
    state: 'Ready',
  },
});

type Server = ReturnType<typeof readyServer>;

/** Just enough of an API server for the warm-up, on loopback. It has one fleet, and replaces each server that is used up. */
export class PracticeCluster {
  private version = 1;
  private readonly servers = Array.from({ length: SERVERS }, (_, index) => readyServer(index, ++this.version));
  private readonly usedUp: Server[] = [];
  private watch: ServerResponse | undefined;
  private readonly http = createServer(this.answer.bind(this));

  async listen(host: string): Promise<URL> {
    return new URL(`http://${host}:${await bind(this.http, { setting: 'WARM_UP', host, port: 0 })}`);
  }

  close(): void {
    this.http.close().closeAllConnections();
  }

  private answer(request: IncomingMessage, response: ServerResponse): void {
    const { method, url = '' } = request;
    if (method === 'PATCH') {
      const index = parseInt(url.slice(url.lastIndexOf('/') + 1));
      let body = '';
      request.on('data', (chunk: Buffer) => (body += chunk.toString()));
      request.on('end', () => response.end(this.patch(index, body, response)));
    } else if (url.includes('watch=true')) {
      if (url.includes('/gameservers')) this.watch = response;
      response.flushHeaders();
    } else {
      const items = url.includes('/gameservers') ? this.servers : [];
      response.end(JSON.stringify({ items, metadata: { resourceVersion: String(this.version) } }));
    }
  }

  private patch(index: number, body: string, response: ServerResponse): string {
    const server = this.servers[index];
    const { metadata, status } = JSON.parse(body) as Server;
    if (server?.metadata.resourceVersion !== metadata.resourceVersion) {
      response.statusCode = 409;
      return '';
    }
    Object.assign(server.metadata.annotations, metadata.annotations);
    Object.assign(server.status, status);
    server.metadata.managedFields = undefined;
    server.metadata.generation++;
    if (!this.usedUp.includes(server)) this.usedUp.push(server);
    const stored = this.announce('MODIFIED', server);
    if (this.usedUp.length > SERVERS / 2) this.replace(this.usedUp.shift() as Server);
    return stored;
  }

  private replace(server: Server): void {
    const index = Number(server.metadata.name);
    this.announce('DELETED', server);
    this.announce('ADDED', (this.servers[index] = readyServer(index, this.version)));
  }

  private announce(type: string, server: Server): string {
    server.metadata.resourceVersion = String(++this.version);
    const json = JSON.stringify(server);
    this.watch?.write(`{"type":"${type}","object":${json}}\n`);
    return json;
  }
}
