/** What one attempt says about itself. */
export interface Marks {
  /** Its caller can withdraw it by this. */
  readonly id: string;
  readonly isFirst: boolean;
  readonly isRetry: boolean;
}

export interface MarkRules extends Omit<Marks, 'id'> {
  readonly newId: () => string;
  /** The caller's own id, for every attempt. Withdrawing is then up to the caller. */
  readonly givenId?: string | undefined;
  /** The attempts go to a cluster set, and may each end in another cluster. */
  readonly mayPart?: boolean;
}

/**
 * Marks one call's attempts in one cluster, and keeps the ids of those that must be withdrawn. Each visit to a cluster has
 * its own: two names may be one cluster, and a withdrawal must not touch the attempt that was answered.
 *
 * A cluster clears up after unmarked attempts once one of them is answered, so they share an id. One that is marked as
 * the first keeps its server whatever the others get, so it has an id to itself.
 */
export class AttemptMarks {
  /** False if the caller has named the call, or an Agones allocator may have granted it. */
  isWithdrawable: boolean;
  /** Some attempt's outcome is unknown. */
  isInDoubt = false;
  latest: Marks | undefined;
  private readonly lostIds = new Set<string>();
  private sharedId: string | undefined;

  constructor(private readonly rules: MarkRules) {
    this.isWithdrawable = rules.givenId === undefined;
  }

  /** With the caller's id on every attempt, a lost first one could not be withdrawn by itself. */
  get mayRepeat(): boolean {
    return !(this.latest?.isFirst && this.rules.givenId !== undefined);
  }

  /** The ids under which a server may be held that nobody was told of. */
  get unanswered(): string[] {
    return [...this.lostIds];
  }

  next(): Marks {
    const { givenId, mayPart, newId } = this.rules;
    const isFirst = this.rules.isFirst && !this.latest;
    const id = givenId ?? (isFirst || mayPart ? newId() : (this.sharedId ??= newId()));
    return (this.latest = { id, isFirst, isRetry: this.rules.isRetry || this.isInDoubt });
  }

  /** The latest attempt's outcome is unknown. */
  lost({ isUsher }: { readonly isUsher: boolean }): void {
    this.isInDoubt = true;
    if (isUsher && this.latest && this.rules.givenId === undefined) this.lostIds.add(this.latest.id);
    else this.isWithdrawable = false;
  }

  answered(): void {
    if (this.latest) this.lostIds.delete(this.latest.id);
  }
}
