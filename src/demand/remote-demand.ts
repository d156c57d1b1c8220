import { allocationReply, serverFrom } from '../clusters/replies.js';
import { newServerLike } from '../model/fleet.js';
import type { SizedFleet__Output } from '../protocol/generated/usher/v1/SizedFleet.js';
import { asUsherError } from '../protocol/errors.js';
import type { RemoteCluster } from '../remote/connection.js';
import type { CandidateFleet, FleetDirectory } from './attribution.js';
import type { CountSink } from './call-counter.js';
import { MOST_COUNTS, RecentCounts, REPORT_LASTS_SECONDS, type Count } from './counts.js';

/** A cluster whose webhook is off says so, and is asked again after this. */
const ASK_AGAIN_SECONDS = 30;
const TIMEOUT_MS = 2000;
const NO_FLEETS: FleetDirectory = new Map();

/** What a cluster tells the others of its set, so that they know which calls to count there. */
export const sizedFleetsIn = (directory: FleetDirectory): SizedFleet__Output[] =>
  [...directory].flatMap(([namespace, fleets]) =>
    [...fleets.values()]
      .filter(({ isSized }) => isSized)
      .map(({ name, newServer, hasTemplate, hasIdle, isFull, isStalled }) => ({
        namespace,
        name,
        full: isFull,
        newServer: newServer ? allocationReply(newServer, '') : null,
        hasTemplate,
        hasIdle,
        isStalled,
      })),
  );

function directoryOf(fleets: readonly SizedFleet__Output[]): FleetDirectory {
  const directory = new Map<string, Map<string, CandidateFleet>>();
  for (const { namespace, full, newServer, ...fleet } of fleets) {
    const inNamespace = directory.get(namespace) ?? new Map<string, CandidateFleet>();
    const server = newServer ? newServerLike(serverFrom(newServer)) : undefined;
    directory.set(namespace, inNamespace.set(fleet.name, { ...fleet, newServer: server, isSized: true, isFull: full }));
  }
  return directory;
}

/** Another cluster of the set. It is sent the calls that entered here and count there. */
export class RemoteDemand implements CountSink {
  private readonly recent = new RecentCounts();
  private directory = NO_FLEETS;
  private heardAt = -Infinity;
  private nextAt = 0;

  constructor(
    private readonly cluster: Pick<RemoteCluster, 'ask' | 'isServing'>,
    private readonly now: () => number,
  ) {}

  /** Empty while it cannot be told of calls, which then count in their next cluster. */
  get fleets(): FleetDirectory {
    return this.now() - this.heardAt > REPORT_LASTS_SECONDS ? NO_FLEETS : this.directory;
  }

  count(count: Count): void {
    this.recent.add(count, this.now());
  }

  async send(replica: string, waiting: readonly Count[]): Promise<void> {
    if (this.now() < this.nextAt || !this.cluster.isServing) return;
    this.nextAt = Infinity;
    const counts = { replica, calls: this.recent.read(this.now()), waiting: waiting.slice(0, MOST_COUNTS) };
    // A replica's counts always go to the same Pod, where each replaces the last.
    const reply = await this.cluster
      .ask('ShareDemand', counts, { deadline: performance.now() + TIMEOUT_MS, seed: replica })
      .then(
        (answer) => answer.reply,
        (error: unknown) =>
          asUsherError(error).code === 'UNIMPLEMENTED' ? { sizesFleets: false, fleets: [] } : undefined,
      );
    this.nextAt = reply?.sizesFleets === false ? this.now() + ASK_AGAIN_SECONDS : 0;
    if (reply) [this.directory, this.heardAt] = [directoryOf(reply.fleets), this.now()];
  }
}
