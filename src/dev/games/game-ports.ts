import { execFile } from 'node:child_process';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { promisify } from 'node:util';

// Below the ports that the system hands to outgoing connections, which could take one before the game binds it.
const FIRST_PORT = 20_000;
const PORT_COUNT = 10_000;
const MOST_TRIES = 200;
const NETSTAT_MS = 5000;

async function isFree(port: number, address: string): Promise<boolean> {
  const tcp = createServer().listen(port, address);
  const udp = createSocket(address.includes(':') ? 'udp6' : 'udp4').bind(port, address);
  const results = await Promise.allSettled([once(tcp, 'listening'), once(udp, 'listening')]);
  await Promise.all([once(tcp.close(), 'close'), once(udp.close(), 'close')]);
  return results.every(({ status }) => status === 'fulfilled');
}

/** Hands out ports that are free for both TCP and UDP. It starts anywhere, so that two runs seldom want the same. */
export class GamePorts {
  private turn = Math.floor(Math.random() * PORT_COUNT);

  constructor(private readonly address: string) {}

  /** Only Linux refuses one address of a port that is bound on all. To bind them all would raise a firewall's dialog. */
  async isUnused(port: number): Promise<boolean> {
    if (!(await isFree(port, this.address))) return false;
    if (process.platform === 'linux') return true;
    const sockets = await promisify(execFile)('netstat', ['-an'], { timeout: NETSTAT_MS }).catch(() => undefined);
    return sockets !== undefined && !new RegExp(`[.:]${port}\\s`).test(sockets.stdout);
  }

  async next(): Promise<number> {
    for (let tries = 0; tries < MOST_TRIES; tries++) {
      const port = FIRST_PORT + (this.turn++ % PORT_COUNT);
      if (await isFree(port, this.address)) return port;
    }
    throw new Error(`no port is free on ${this.address}`);
  }
}
