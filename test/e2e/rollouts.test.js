import { describe, it } from 'vitest';
import { ALLOCATORS, eventually, flags, kubectl, list } from './support/cluster.js';
import { installHeadless, lobbyNamespace } from './support/installed.js';
import { seatsTaken, startEveryMatchmaker } from './support/matchmakers.js';

const ROLLOUTS = 3;

if (!flags.goImage) console.warn('grpc-go: NOT RUN, because --go-image was not given');

async function rollsOutUnderLoad(replicas, test) {
  const namespace = await lobbyNamespace(`rollouts-${replicas}`, test);
  const { pods } = await installHeadless(namespace, { replicas });
  const rollout = (...args) => kubectl('rollout', ...args, '-n', namespace, 'deployment/usher-allocator');
  const matchmakers = await startEveryMatchmaker(namespace);
  await Promise.all(matchmakers.map((each) => each.makesMoreCalls()));
  await rollout('status', '--timeout=5m');

  const seen = new Set(pods.map(({ metadata }) => metadata.name));
  for (let count = 0; count < ROLLOUTS; count++) {
    await rollout('restart');
    await rollout('status', '--timeout=5m');
    for (const { metadata } of await list(namespace, 'pods', '-l', ALLOCATORS)) seen.add(metadata.name);
  }
  await eventually(
    'the last old Pod to go',
    async () => (await list(namespace, 'pods', '-l', ALLOCATORS)).length === replicas,
  );
  test.expect(seen.size).toBe(replicas * (ROLLOUTS + 1));

  for (const { client, makesMoreCalls, finish } of matchmakers) {
    await makesMoreCalls();
    const { ok, errors, slowestMs } = await finish();
    const seats = await seatsTaken(namespace, client);
    console.log(`${replicas} replicas, ${client}: ${ok} calls succeeded, ${seats} seats, slowest ${slowestMs} ms`);
    test.expect.soft({ client, errors, seats }).toEqual({ client, errors: {}, seats: ok });
  }
}

describe(`${ROLLOUTS} rollouts in a row through the headless Service, with the chart's defaults`, () => {
  const name = 'fail no call and lose no seat with %i replicas';
  it.concurrent.for([1, 3])(name, rollsOutUnderLoad);
  // On its own, because all three at once need more than two cores, and calls then miss their deadlines.
  it.for([10])(name, rollsOutUnderLoad);
});
