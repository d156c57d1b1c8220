// More calls than a real API server takes, and a cache that is late. test/simulation/launch-night has the rates.
import { describe, expect, it, onTestFinished } from 'vitest';
import { inSet, untilJoined } from '../support/cluster-set.js';
import { seatRequest, seats } from '../support/fleet.js';
import { sumMetric } from '../support/http.js';
import { atRate, countBy, freePort, times, until } from '../support/processes.js';
import { settle } from '../support/replica.js';
import { useControlPlane } from '../support/scene.js';
import { slowLink } from '../support/slow-link.js';
import { useTwoClusters } from '../support/two-clusters.js';

async function linkTo(cluster, delays) {
  const link = await slowLink(cluster, delays);
  onTestFinished(link.stop);
  return link.port;
}

/** A replica that can write five times a second. */
const slowReplica = async (stage, env) =>
  stage.replica({
    apiPort: await linkTo(stage.cluster, { roundTripMs: 200 }),
    env: { MAX_CONCURRENT_WRITES: 1, ...env },
  });

const untilSettled = (replica) =>
  until('give-backs', async () => {
    const { text } = await replica.probe('/metrics');
    return sumMetric(text, 'usher_calls_in_progress') + sumMetric(text, 'usher_give_backs_pending') === 0;
  });

describe('on an API server that is offered too much', () => {
  const [stage, other] = [useControlPlane(), useControlPlane()];

  it('refuses what it cannot write in time, says that nothing ran, and counts it', async () => {
    const { namespace, request } = await stage.fleet(100);
    const replica = await slowReplica(stage);
    const replies = await atRate(80, 20, () => replica.rest(request, { 'grpc-timeout': '3S' }));
    await untilSettled(replica);

    const refused = replies.filter(({ headers }) => headers['usher-not-run'] && headers['retry-after'] === '1');
    const granted = replies.filter(({ status }) => status === 200).length;
    const { Allocated, Shutdown = 0 } = countBy(await stage.cluster.servers(namespace), ({ status }) => status.state);
    expect([Allocated, granted + refused.length + Shutdown]).toEqual([granted, 80]);
    // The machine that runs this may stall once.
    expect(Shutdown).toBeLessThanOrEqual(1);
    expect(refused.length).toBeGreaterThan(20);
    expect(await replica.metric('usher_shed_calls_total', 'writes')).toBe(refused.length);
    expect(await replica.metric('usher_write_queue_wait_seconds_sum')).toBeGreaterThan(1);
  });

  it('refuses a flood of gRPC calls unread, and still reads those of another namespace', async () => {
    const [{ request }, quiet] = [await stage.fleet(100), await stage.fleet(1)];
    const replica = await slowReplica(stage);
    const flood = atRate(400, 100, () => settle(replica.client.allocate(request, { timeoutMs: 3000 })));
    await until('the flood', () => replica.child.output().includes('refused a flood of calls'));
    expect([(await replica.grpc(quiet.request)).code, (await replica.grpc({ namespace: '?' })).code]).toEqual([0, 3]);
    const refused = (await flood).filter(
      ({ retryAfterMs, outcomeUnknown }) => retryAfterMs === 1000 && !outcomeUnknown,
    );
    expect(refused.length).toBeGreaterThan(300);
    expect(await replica.metric('usher_shed_calls_total')).toBe(refused.length);
    expect(await replica.metric('usher_calls_total', 'UNAVAILABLE')).toBe(refused.length);
  });

  it('passes the refusal on through a cluster set', async () => {
    const { request } = await stage.fleet(100);
    const ports = [await freePort(), await freePort()];
    const env = (index) => ({
      GRPC_PORT: ports[index],
      ...inSet(stage.cluster.pki, [`127.0.0.1:${ports[0]}`, `127.0.0.1:${ports[1]}`]),
    });
    const [entry, far] = await Promise.all([
      other.replica({ env: env(0), pki: stage.cluster.pki }),
      slowReplica(stage, env(1)),
    ]);
    await untilJoined(entry, 1);
    const outcomes = await atRate(60, 30, () => settle(entry.client.allocate(request, { timeoutMs: 3000 })));
    const refused = outcomes.filter(({ retryAfterMs, outcomeUnknown }) => retryAfterMs === 1000 && !outcomeUnknown);
    expect(refused.length).toBeGreaterThan(20);
    // On a busy machine, a refusal just before the deadline can miss its caller.
    const late = outcomes.filter(({ code, outcomeUnknown }) => code === 'DEADLINE_EXCEEDED' || outcomeUnknown);
    const shed = await far.metric('usher_shed_calls_total');
    expect(shed).toBeGreaterThanOrEqual(refused.length);
    expect(shed).toBeLessThanOrEqual(refused.length + late.length);
  });

  it('seats three replicas at a time, on a cache that is 300 ms late', async () => {
    const { namespace, request } = await stage.fleet(1, { state: 'Allocated', ...seats(1000) });
    const apiPort = await linkTo(stage.cluster, { lagMs: 300 });
    const replicas = await Promise.all(times(3, () => stage.replica({ apiPort })));
    const outcomes = await atRate(120, 20, (index) =>
      replicas[index % 3].grpc({ ...request, ...seatRequest() }, {}, 5000),
    );
    const [{ status }] = await stage.cluster.servers(namespace);
    expect([countBy(outcomes, ({ code }) => code), status.counters.players.count]).toEqual([{ 0: 120 }, 120]);
  });
});

describe('a peer of a policy that is overloaded', () => {
  const { far, scene } = useTwoClusters();

  it('stays in use, and its refusals say that nothing ran', async () => {
    const { policy, enter } = await scene({ farServers: 100 });
    await policy('far', 1, [(await slowReplica(far)).address]);
    const entry = await enter();
    await entry.untilPeer('far', 'up');
    const outcomes = await atRate(60, 30, () => entry.call({ timeoutMs: 4000 }));
    const refused = outcomes.filter(({ retryAfterMs, outcomeUnknown }) => retryAfterMs === 1000 && !outcomeUnknown);
    expect(refused.length).toBeGreaterThan(20);
    expect(entry.logs().filter(({ state }) => state === 'down')).toEqual([]);
  });
});
