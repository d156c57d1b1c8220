// Replicas on their own loopback addresses behind one DNS name, as a headless Service presents them.
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it, onTestFinished } from 'vitest';
import { UsherClient } from '#client';
import { findTool } from '../../scripts/tools.js';
import { startDns } from '../support/network.js';
import { tlsFiles } from '../support/pki.js';
import {
  countBy,
  freePort,
  inTurn,
  launch,
  ROOT,
  run,
  times,
  until,
  untilRunning,
  writeFiles,
} from '../support/processes.js';
import { codeOf, settle } from '../support/replica.js';
import { useControlPlane } from '../support/scene.js';

const NAME = 'usher.test';
const grants = (replica) => replica.metric('usher_calls_total', '"OK"');

async function headless(stage, NAMESPACES, env = {}) {
  const port = await freePort();
  const dns = await startDns(NAME, []);
  let pods = 0;
  const add = async () => {
    const replica = await stage.replica({
      env: { ...env, NAMESPACES, BIND_ADDRESS: `127.0.1.${++pods}`, GRPC_PORT: port, HTTP_PORT: port },
    });
    dns.ips = [...dns.ips, replica.host];
    return replica;
  };
  const unlist = ({ host }) => (dns.ips = dns.ips.filter((ip) => ip !== host));
  return { address: `${NAME}:${port}`, dns, add, unlist, replicas: await Promise.all(times(3, add)) };
}

describe('the TypeScript client behind a headless name', () => {
  const stage = useControlPlane();

  async function connect({ address, dns, replicas }) {
    const client = new UsherClient({ address, tls: stage.cluster.pki.client, dnsServers: [dns.address] });
    onTestFinished(() => client.close());
    await until('connections', async () =>
      (await Promise.all(replicas.map((each) => each.metric('usher_connections')))).every(Boolean),
    );
    return client;
  }

  /** Keeps calls in flight while `disturb` runs, then checks that the cluster holds exactly what was answered. */
  async function underLoad(env, disturb) {
    const { request, allocated } = await stage.fleet(1200);
    const service = await headless(stage, request.namespace, env);
    const client = await connect(service);
    const outcomes = [];
    let isOver = false;
    const load = inTurn(
      1000,
      12,
      async () => isOver || (outcomes.push(await settle(client.allocate(request))), sleep(Math.random() * 300)),
    );
    await until('traffic', () => outcomes.length > 20);
    await disturb(service, (count) =>
      inTurn(count, count, async () => outcomes.push(await settle(client.allocate(request)))),
    );
    isOver = true;
    await load;
    expect(countBy(outcomes, (each) => each.message ?? codeOf(each))).toEqual({ OK: outcomes.length });
    await expect
      .poll(allocated, { timeout: 15_000, interval: 500 })
      .toEqual(outcomes.map(({ gameServerName }) => gameServerName).sort());
  }

  it('spreads 300 calls evenly, and finds a fourth replica', async () => {
    const { request } = await stage.fleet(300);
    const service = await headless(stage, request.namespace);
    const client = await connect(service);
    await inTurn(300, 8, () => client.allocate(request));
    for (const replica of service.replicas) expect(Math.abs((await grants(replica)) - 100)).toBeLessThanOrEqual(10);

    const fourth = await service.add();
    await until(
      'a call to reach it',
      async () => (await settle(client.allocate(request)), fourth.metric('usher_calls_total')),
    );
  });

  it('fails no call while every replica is replaced in turn', () =>
    underLoad({ READINESS_SHUTDOWN_DURATION: '500ms' }, async ({ replicas, add, unlist }, burst) => {
      for (const old of replicas) {
        await add();
        unlist(old);
        expect((await Promise.all([burst(20), old.stop('SIGTERM')]))[1]).toBe(0);
      }
    }));

  it('fails no call and leaks no server when replicas are killed with calls in flight', () =>
    underLoad({}, async ({ replicas }, burst) => {
      for (const victim of replicas.slice(0, 2)) {
        const calls = burst(90);
        await until('calls in flight', () => victim.metric('usher_calls_in_progress'));
        await Promise.all([victim.stop(), calls]);
      }
    }));

  it('leaves a replica that freezes without closing its connection', () =>
    underLoad({}, async ({ replicas: [victim] }, burst) => {
      victim.child.kill('SIGSTOP');
      await burst(30);
    }));
});

describe('the Python example, with stock grpcio', () => {
  const stage = useControlPlane();

  const options = { env: { PYTHONDONTWRITEBYTECODE: '1', GRPC_DNS_RESOLVER: 'ares' } };
  const command = ({ address, dns }, namespace, ...flags) => [
    findTool('python'),
    [
      path.join(ROOT, 'clients/python/allocate.py'),
      `dns://${dns.address}/${address}`,
      `--tls-dir=${writeFiles(tlsFiles(stage.cluster.pki.client))}`,
      `--namespace=${namespace}`,
      ...flags,
    ],
    options,
  ];

  it('plays matches on every replica, finds a new one as connections age out, and reports no capacity', async () => {
    const { namespace } = await stage.fleet(600);
    const service = await headless(stage, namespace, { MAX_CONNECTION_AGE: '2s' });

    const python = launch(...command(service, namespace, '--fleet=arena', '--count=600', '--length=0.03'));
    for (const replica of service.replicas)
      await untilRunning(python, 'calls on each replica', async () => (await grants(replica)) >= 5);
    const fourth = await service.add();
    await untilRunning(python, 'a call on the fourth', () => grants(fourth));
    await python.stop();
    const played = Array.from(python.output().matchAll(/^(gs-\d+) .*\nCONFIRMED\nSHUT_DOWN$/gm), ([, name]) => name);
    // The last match may have been cut short.
    expect(played.length).toBeGreaterThanOrEqual(python.output().match(/^gs-/gm).length - 1);
    const ended = await stage.cluster.servers(namespace, 'Shutdown');
    expect(ended.map(({ metadata }) => metadata.name)).toEqual(expect.arrayContaining(played));
    expect(await run(...command(service, namespace, '--fleet=none'))).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('no available GameServer'),
    });
  });

  it('leaves frozen replicas, and sends the release that was stuck there to another', async () => {
    const { namespace } = await stage.fleet(1);
    const service = await headless(stage, namespace);
    const python = launch(...command(service, namespace, '--fleet=arena', '--length=2'));
    await untilRunning(python, 'the confirmation', () => python.output().includes('CONFIRMED'));
    for (const replica of service.replicas) {
      replica.child.kill('SIGSTOP');
      service.unlist(replica);
    }
    await service.add();
    expect(await python.exited, python.output()).toBe(0);
    expect(await stage.cluster.servers(namespace, 'Shutdown')).toHaveLength(1);
  });
});
