// One agent serving a full node. Each game has its own address, and holds a health stream and a watch as SDKs do.
import http2 from 'node:http2';
import net from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { frameSplitter } from '../dist/sdk/relay/grpc-relay.js';
import { sumMetric } from '../test/support/http.js';
import { nodeScene, UNSCHEDULED } from '../test/support/node-scene.js';
import { inTurn, until } from '../test/support/processes.js';
import { WHOLE } from './allocation.js';
import { startAllocator } from './allocators.js';
import { median, memoryMiB, progress, quantile } from './figures.js';
import { allocationBody, drive, framed, grpcHeaders, unary } from './load.js';

const GAMES = 200;
const PING_EVERY_MS = 2000;
const SDK = '/agones.dev.sdk.SDK';
/** The allocator takes this stamp just before it sends its write. */
const STAMP = /agones\.dev\/last-allocated.{2}([\d-]+T[\d:]+)\.(\d{3})/s;

async function play(port, localAddress, onAllocated) {
  const session = http2.connect('http://agent', {
    createConnection: () => net.connect({ host: '127.0.0.1', port, localAddress, noDelay: true }),
  });
  const open = (method) => session.request(grpcHeaders(`${SDK}/${method}`)).on('error', () => {});
  const health = open('Health');
  const pinger = setInterval(() => health.write(framed()), PING_EVERY_MS);
  const onUpdate = (frame) => {
    const [, seconds, milliseconds] = STAMP.exec(frame.toString('latin1')) ?? [];
    if (seconds) onAllocated(Date.now() - Date.parse(`${seconds}.${milliseconds}Z`));
  };
  open('WatchGameServer').on('data', frameSplitter(onUpdate)).end(framed());
  if (!(await unary(session, `${SDK}/Ready`, framed()))) throw new Error(`Ready failed for ${localAddress}`);
  return () => (clearInterval(pinger), session.destroy());
}

export async function agentWorkload(name, { cluster, scaled }) {
  const count = scaled(GAMES);
  progress(`${name}: creating ${count} games`);
  const scene = await nodeScene(cluster);
  const games = await inTurn(count, 8, (index) =>
    scene.addGame(`game-${index}`, { ...UNSCHEDULED, health: { periodSeconds: 5 } }),
  );
  const openWatches = async () => sumMetric(await cluster.metrics(), 'apiserver_longrunning_requests', 'verb="WATCH"');
  const watchesBefore = await openWatches();

  const agent = await scene.startAgent();
  const relay = await scene.startRelay(games[0].ip);
  const delays = [];
  const route = (index) => (index === 0 ? [relay.grpcPort, '127.0.0.1'] : [scene.ports.GRPC_PORT, games[index].ip]);
  const quits = await inTurn(count, 16, (index) => play(...route(index), (ms) => delays.push(ms)));
  await sleep(PING_EVERY_MS);
  const watches = (await openWatches()) - watchesBefore;

  progress(`${name}: allocating`);
  const allocator = await startAllocator(cluster);
  const body = allocationBody({ namespace: scene.namespace, ...WHOLE });
  const { figures } = await drive({ calls: count, callers: 1, pauseMs: 50 }, () => allocator.allocate(body));
  await until('every game to hear of its match', () => delays.length >= count - figures.failed);
  const usher = {
    games: await agent.metric('usher_sdk_games'),
    watches,
    'write to event p50 ms': median(delays),
    'p99 ms': quantile(delays, 0.99),
    failed: count - (await cluster.allocatedNames(scene.namespace)).length,
    'agent MiB': memoryMiB(agent.child),
    'relay MiB': memoryMiB(relay.child),
    'relay private MiB': memoryMiB(relay.child, 'RssAnon'),
  };
  for (const quit of quits) quit();
  await Promise.all([agent, relay, allocator].map((each) => each.stop()));
  return { usher };
}
