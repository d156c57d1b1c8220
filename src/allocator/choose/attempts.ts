import { unavailable, type UsherError } from '../../protocol/errors.js';

/** Whatever the store does, a call stores no more grants than this. */
const MOST_GRANTS = 3;
/** One broken server at the head of the order must not fail every call. */
const SERVERS_TRIED_AFTER_REFUSAL = 3;
const LOSSES_PER_SERVER = 3;
const LOSSES_PER_SELECTOR = 8;
const LOSSES_ON_NEWLY_OPENED = 8;

const NO_GRANT_LASTED = unavailable(`${MOST_GRANTS} grants were written for this call, and none of them lasted`);

/** What has become of one call's claims so far, and which servers it should therefore avoid. */
export class Attempts {
  /** Claims that came to nothing. */
  retries = 0;
  /** Set once a shared write was refused, to find out whether this call was the cause. */
  writesAlone = false;
  /** Why the store refused its write to a server, if it has. */
  refusal: UsherError | undefined;
  /** The version to which it last lost a race, and the watch's epoch then. */
  lostTo: { readonly version: string; readonly epoch: number } | undefined;
  /** When it first found no match, after its last claim. */
  unmatchedSince: number | undefined;

  private grants = 0;
  // Most calls need none of these.
  private refusedOn: Set<string> | undefined;
  private avoided: Set<string> | undefined;
  private lossesOn: Map<string, number> | undefined;
  private readonly lossesBySelector: number[] = [];

  get avoidsAny(): boolean {
    return this.refusal !== undefined || this.avoided !== undefined;
  }

  mayUse(server: string): boolean {
    return !this.refusedOn?.has(server) && !this.avoided?.has(server);
  }

  /** Its game did not confirm. */
  avoid(server: string): void {
    (this.avoided ??= new Set()).add(server);
  }

  keepsLosingOn(server: string): boolean {
    return (this.lossesOn?.get(server) ?? 0) >= LOSSES_PER_SERVER;
  }

  keepsLosingWith(selector: number): boolean {
    return (this.lossesBySelector[selector] ?? 0) >= LOSSES_PER_SELECTOR;
  }

  /** Whether a call that keeps losing with the selector may still try the servers that others have just opened. */
  mayTryNewlyOpened(selector: number): boolean {
    return (this.lossesBySelector[selector] ?? 0) < LOSSES_PER_SELECTOR + LOSSES_ON_NEWLY_OPENED;
  }

  /** Throws if the call may not store another grant. */
  checkMayClaim(): void {
    if (this.grants >= MOST_GRANTS) throw NO_GRANT_LASTED;
  }

  /** A grant was stored, or may have been. */
  granted(): void {
    this.grants++;
    this.unmatchedSince = undefined;
  }

  lostRace(server: { name: string; version: string }, epoch: number, selector: number): void {
    this.retries++;
    this.lostTo = { version: server.version, epoch };
    this.unmatchedSince = undefined;
    this.lossesOn ??= new Map();
    this.lossesOn.set(server.name, (this.lossesOn.get(server.name) ?? 0) + 1);
    this.lossesBySelector[selector] = (this.lossesBySelector[selector] ?? 0) + 1;
  }

  /** For a call that has passed over every match, and must go round them again. */
  forgetLosses(): void {
    this.lossesOn = undefined;
    this.lossesBySelector.length = 0;
  }

  /** Throws the error unless another try may do better. */
  refused(server: string, error: UsherError, wasShared: boolean): void {
    this.retries++;
    if (error.code !== 'INVALID_ARGUMENT') throw error;
    if (wasShared) this.writesAlone = true;
    else if ((this.refusedOn ??= new Set()).add(server).size >= SERVERS_TRIED_AFTER_REFUSAL) throw error;
    else this.refusal = error;
  }
}
