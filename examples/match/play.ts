// Starts `usher dev` with the game, and takes five players through one match.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { UsherClient, type Server } from 'usher-allocator/client';
import { Matchmaker, type Ticket } from './matchmaker.js';

const PATIENCE_MS = 60_000;

async function firstLine(input: NodeJS.ReadableStream): Promise<string> {
  for await (const line of createInterface({ input })) return line;
  throw new Error('it ended without a word');
}

async function enter(player: string, { host, port }: Ticket): Promise<Socket> {
  const socket = connect(port, host).on('error', () => undefined);
  socket.write(`${player}\n`);
  console.log(`> ${player} connects to ${host}:${port}, and hears "${await firstLine(socket)}"`);
  return socket.unref();
}

async function play(usher: UsherClient): Promise<void> {
  const matchmaker = new Matchmaker(usher, 2000);
  async function until(name: string, isSo: (server: Server | undefined) => boolean): Promise<void> {
    for (const end = Date.now() + PATIENCE_MS; Date.now() < end;) {
      await sleep(100);
      const { servers } = await usher.listServers({ namespace: 'default' });
      if (isSo(servers.find(({ gameServerName }) => gameServerName === name))) return;
    }
    throw new Error(`${name} did not get there in time`);
  }

  console.log('> ann, bo, cy and di queue');
  const [ticket] = await Promise.all([
    matchmaker.join('ann'),
    ...['bo', 'cy', 'di'].map((player) => matchmaker.join(player)),
  ]);
  console.log(`> Their match is on ${ticket.server}, and its map has loaded`);
  for (const player of ['ann', 'bo', 'cy']) await enter(player, ticket);

  console.log('> di never connects');
  await until(ticket.server, (server) => server?.counters.players?.count === 3n);
  console.log("> di's seat has come back, and eve queues");
  const eve = await enter('eve', await matchmaker.join('eve'));

  eve.write('gg\n');
  await until(ticket.server, (server) => server === undefined);
  console.log('> The match has ended, and its server is gone');
}

const usherCommand = fileURLToPath(new URL('dist/usher', import.meta.resolve('usher-allocator/package.json')));
const dev = spawn(
  process.execPath,
  [usherCommand, 'dev', '--json', '--port', '0', '--fleet', 'fleet.yaml', '--run', 'node dist/game.js'],
  {
    cwd: new URL('..', import.meta.url),
    stdio: ['ignore', 'pipe', 'inherit'],
  },
);
const ended = once(dev, 'exit');
const { address, tls } = JSON.parse(await firstLine(dev.stdout)) as { address: string; tls: { dir: string } };
const usher = new UsherClient({ address, tls: { dir: tls.dir } });
try {
  await play(usher);
} finally {
  await usher.close();
  dev.kill();
  await ended;
}
