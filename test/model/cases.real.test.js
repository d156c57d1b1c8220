// Plays test/cases, which include answers recorded from Agones 1.60, over gRPC, REST and the Kubernetes API.
import fs from 'node:fs';
import { Agent } from 'node:https';
import path from 'node:path';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { parseExactJson } from '../../dist/base/parsing/exact-json.js';
import { serversPath } from '../../dist/store/kubernetes/game-server-json.js';
import { allocationObject, createAllocation, startBackend } from '../support/api-service.js';
import { serverObject } from '../support/fleet.js';
import { inTurn, ROOT } from '../support/processes.js';
import { useControlPlane } from '../support/scene.js';

const HTTP_STATUS = { 0: 200, 3: 400, 8: 429, 9: 400 };
const folder = path.join(ROOT, 'test/fixtures/cases');
const cases = fs.readdirSync(folder).flatMap((file) => JSON.parse(fs.readFileSync(path.join(folder, file), 'utf8')));

// An object's namespace is in its URL, and cannot be left out.
const transportsFor = ({ steps }) => [
  'grpc',
  'rest',
  ...(steps.some(({ request }) => request?.namespace === '') ? [] : ['kubernetes']),
];

// Packed counts a node's servers over all namespaces, so each play has nodes of its own too.
const plays = cases.flatMap(({ over, servers, nodes = [], ...rest }, index) =>
  (over ?? transportsFor(rest)).map((transport) => {
    const namespace = `case-${index}-${transport}`;
    const placed = (each) => ({
      ...each,
      namespace: namespace + (each.namespace ?? ''),
      node: `${namespace}-${each.node ?? 'n'}`,
    });
    const named = (node) => ({ ...node, name: `${namespace}-${node.name}` });
    return { ...rest, transport, namespace, servers: servers.map(placed), nodes: nodes.map(named) };
  }),
);

const number = (value) => value?.value ?? value ?? 0;
const describeAll = (record, print) =>
  Object.fromEntries(Object.entries(record ?? {}).map(([key, each]) => [key, print(each)]));
const contentsOf = ({ counters, lists }) => ({
  counters: describeAll(counters, ({ count, capacity }) => `${number(count)}/${number(capacity)}`),
  lists: describeAll(lists, ({ values, capacity }) => `${(values ?? []).join()}/${number(capacity)}`),
});

/** The same call as a GameServerAllocation, with its options as annotations. */
function objectFor(request = {}, headers = {}) {
  const { gameServerSelectors, preferredGameServerSelectors, requiredGameServerSelector, metaPatch, ...same } = request;
  const states = { READY: 'Ready', ALLOCATED: 'Allocated' };
  const selector = (each) => each && { ...each, gameServerState: states[each.gameServerState] };
  const spec = {
    metadata: metaPatch,
    ...same,
    selectors: gameServerSelectors?.map(selector),
    preferred: preferredGameServerSelectors?.map(selector),
    required: selector(requiredGameServerSelector),
  };
  const annotations = Object.entries(headers).map(([name, value]) => [
    name.replace(/^(?:usher-)?/, 'usher.dev/'),
    value,
  ]);
  return allocationObject(spec, { annotations: Object.fromEntries(annotations) });
}

const warningIn = ({ warning = '299 - ""' }) => JSON.parse(warning.replace('299 - ', ''));

function outcomeOf({ status: http, text, headers }) {
  const { status, message } = parseExactJson(text);
  const code = http === 201 ? { Allocated: 0, UnAllocated: 8 }[status.state] : { 422: 3, 400: 9 }[http];
  const inRequestTerms = (message ?? warningIn(headers)).replace('spec.selectors', 'gameServerSelectors');
  return { code, response: status, message: inRequestTerms.replace('usher.dev/node', 'usher-node') };
}

describe('the cases', () => {
  const stage = useControlPlane();
  const agent = new Agent({ keepAlive: true });
  let replica;
  beforeAll(async () => {
    const servers = plays.flatMap((play) => play.servers);
    await inTurn(servers.length, 8, (index) => stage.cluster.addServer(servers[index]));
    for (const node of plays.flatMap((play) => play.nodes)) await stage.cluster.addNode(node);
    replica = await startBackend(stage.cluster);
  });
  afterAll(() => agent.destroy());

  async function call({ transport, namespace }, { body, request, headers }) {
    if (transport === 'kubernetes')
      return outcomeOf(await createAllocation(stage.cluster, namespace, objectFor(request, headers), { agent }));
    const json = body?.replace('NAMESPACE', namespace) ?? { namespace, ...request };
    if (transport === 'grpc') return replica.grpc(json, headers);
    const { status, json: reply } = await replica.rest(json, headers, { agent });
    expect(status).toBe(HTTP_STATUS[reply.code ?? 0]);
    return status === 200 ? { code: 0, response: reply } : reply;
  }

  async function checkGrant({ namespace, servers }, wanted, response) {
    const name = response.gameServerName;
    expect(wanted.oneOf ?? [wanted.server]).toContain(name);
    const seeded = serverObject(servers.find((each) => each.name === name && each.namespace === namespace));
    const stored = parseExactJson((await stage.cluster.api('GET', serversPath(namespace, name))).text);
    const { address, addresses, ports, nodeName } = seeded.status;
    // A GameServerAllocation leaves out an empty list.
    expect({ ports: [], ...response }).toMatchObject({ address, addresses, ports, nodeName, source: 'local' });
    expect([stored.status.state, stored.spec]).toEqual(['Allocated', seeded.spec]);
    for (const [status, metadata] of [
      [response, response.metadata],
      [stored.status, stored.metadata],
    ]) {
      for (const kind of ['counters', 'lists'])
        if (wanted[kind]) expect(contentsOf(status)[kind]).toEqual(wanted[kind]);
      for (const kind of ['labels', 'annotations']) {
        const actual = new Map(Object.entries(metadata[kind]));
        for (const [key, value] of Object.entries({ ...seeded.metadata[kind], ...wanted[kind] }))
          expect(actual.get(key) ?? null).toBe(value);
      }
    }
  }

  it.each(plays.map((play) => [play.name, play.transport, play]))('%s (%s)', async (_name, _transport, play) => {
    const versions = async () =>
      (await stage.cluster.servers(play.namespace)).map(({ metadata }) => metadata.resourceVersion);
    for (const step of play.steps) {
      const before = step.expect.code && (await versions());
      const { code, message, response } = await call(play, step);
      expect(code, message).toBe(step.expect.code ?? 0);
      if (code === 0) await checkGrant(play, step.expect, response);
      else {
        expect(message).toContain(step.expect.mentions ?? '');
        expect(await versions()).toEqual(before);
      }
    }
  });
});
