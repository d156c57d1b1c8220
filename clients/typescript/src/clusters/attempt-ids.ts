import { randomUUID } from 'node:crypto';
import type { Backend } from '../pods/backend.js';
import type { AllocateOptions } from '../shared/types.js';

/**
 * The ids of one call's attempts in one cluster. Each visit to a cluster has its own: two names may be one cluster, and
 * a withdrawal must not touch the attempt that was answered.
 *
 * The allocator clears up after unmarked attempts once one of them is answered, so they share an id. A marked one keeps
 * its server whatever the others get, so it has an id to itself.
 */
export class AttemptIds {
  /** False if the caller has named the call, or an Agones allocator may have granted it. */
  isWithdrawable: boolean;
  private readonly given: string | undefined;
  private readonly lost = new Set<string>();
  private shared: string | undefined;
  private latest = '';

  constructor(
    { callId, originId }: AllocateOptions,
    private readonly isForwarded: boolean,
  ) {
    this.given = isForwarded ? originId : callId;
    this.isWithdrawable = this.given === undefined;
  }

  /** With the caller's id on every attempt, a marked one could not be withdrawn by itself. */
  get areCallersOwn(): boolean {
    return this.given !== undefined;
  }

  /** The option that names the next attempt. */
  next(isFirst: boolean): Pick<AllocateOptions, 'callId' | 'originId'> {
    this.latest = this.given ?? (isFirst ? randomUUID() : (this.shared ??= randomUUID()));
    return this.isForwarded ? { originId: this.latest } : { callId: this.latest };
  }

  lostOn({ isUsher }: Backend): void {
    if (isUsher && !this.areCallersOwn) this.lost.add(this.latest);
    else this.isWithdrawable = false;
  }

  answered(): void {
    this.lost.delete(this.latest);
  }

  /** The ids under which a server may be held that nobody was told of. */
  get unanswered(): string[] {
    return [...this.lost];
  }
}
