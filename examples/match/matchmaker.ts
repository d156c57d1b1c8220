// A matchmaker with no database: what it needs to remember is on the servers.
import { randomUUID } from 'node:crypto';
import {
  isNoCapacity,
  UsherError,
  type AllocateOptions,
  type Allocation,
  type AllocationRequest,
  type UsherClient,
} from 'usher-allocator/client';

export const MATCH_SIZE = 4;
const namespace = 'default';
const fleet = { 'agones.dev/fleet': 'skirmish' };

/** Where a player connects. */
export interface Ticket {
  readonly server: string;
  readonly host: string;
  readonly port: number;
}

const ticketFor = ({ gameServerName: server, address: host, ports: [game] }: Allocation): Ticket => ({
  server,
  host,
  port: game?.port ?? 0,
});

export class Matchmaker {
  private readonly queue: { readonly player: string; readonly tell: (ticket: Promise<Ticket>) => void }[] = [];

  /** A player has `arriveWithinMs` to connect, or loses the seat. */
  constructor(
    private readonly usher: UsherClient,
    private readonly arriveWithinMs = 30_000,
  ) {}

  /** Takes a seat that has come free in a running match, or else queues for a new one. */
  async join(player: string): Promise<Ticket> {
    try {
      return await this.seat([player], { ...fleet, open: 'true' });
    } catch (error) {
      if (!isNoCapacity(error)) throw error;
    }
    return new Promise((tell) => {
      if (this.queue.push({ player, tell }) < MATCH_SIZE) return;
      const waiting = this.queue.splice(0);
      const ticket = this.startMatch(waiting.map((each) => each.player));
      for (const each of waiting) each.tell(ticket);
    });
  }

  private async startMatch(players: string[]): Promise<Ticket> {
    const match = randomUUID();
    // This returns once the game has loaded the map. One that hangs is replaced.
    await this.allocate(
      {
        namespace,
        gameServerSelectors: [{ matchLabels: fleet }],
        metadata: { labels: { match }, annotations: { map: 'harbour' } },
      },
      {
        idempotencyKey: match,
        waitMs: 10_000,
        confirmWithinMs: 20_000,
        confirmLabels: `agones.dev/sdk-loaded=${match}`,
        replyWhen: 'confirmed',
      },
    );
    try {
      return await this.seat(players, { match }, 5000);
    } catch (error) {
      await this.usher.release({ namespace, idempotencyKey: match });
      throw error;
    }
  }

  /** The game confirms each player through the list "expected". The first seats open a match to latecomers. */
  private async seat(players: string[], matchLabels: Record<string, string>, waitMs = 0): Promise<Ticket> {
    const request: AllocationRequest = {
      namespace,
      gameServerSelectors: [{ gameServerState: 'ALLOCATED', matchLabels }],
      metadata: { labels: { open: 'true' } },
      counters: { players: { action: 'Increment', amount: players.length } },
      lists: { players: { addValues: players }, expected: { addValues: players } },
    };
    const options = {
      idempotencyKey: randomUUID(),
      // Nobody has sent this key before, so Usher can answer after one write.
      isFirst: true,
      waitMs,
      strict: true,
      confirmWithinMs: this.arriveWithinMs,
      confirmList: 'expected',
    };
    return ticketFor(await this.allocate(request, options));
  }

  /** With the same key, asking again cannot take a second server. */
  private allocate(request: AllocationRequest, options: AllocateOptions): Promise<Allocation> {
    return this.usher.allocate(request, options).catch((error: unknown) => {
      if (error instanceof UsherError && error.outcomeUnknown)
        return this.usher.allocate(request, { ...options, isRetry: true });
      throw error;
    });
  }
}
