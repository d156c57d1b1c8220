import type { Watcher, WatchFailure, WatchReport } from './store.js';

/** An API server that has just started refuses everyone for a moment, which must not cost what is already known. */
const REFUSALS_TOLERATED = 6;

export interface MirrorTarget<T> {
  readonly resource: string;
  readonly idOf: (item: T) => string;
  /** Undefined if the object is gone. */
  readonly set: (id: string, item: T | undefined) => void;
  /** Called after any change, also to `hasSettled` or `refusal`. */
  readonly changed?: () => void;
  /** A whole list has been `set`. It shows the store as of this revision. */
  readonly relisted?: (revision: string) => void;
  /** The store has gone back in time, and a list will follow. For a target that compares versions. */
  readonly rewound?: () => void;
  readonly report: WatchReport;
}

/** Keeps a copy of a resource that Usher can do without: where it may not be read, the copy is empty. */
export class Mirror<T> implements Watcher<T> {
  /** Whether the first list was loaded or refused. */
  hasSettled = false;
  /** Why the resource cannot be read, if so. */
  refusal: WatchFailure | undefined;
  failure: WatchFailure | undefined;

  private readonly ids = new Set<string>();
  private unlisted = new Set<string>();
  private refusals = 0;

  constructor(private readonly target: MirrorTarget<T>) {}

  listStarted(): void {
    this.unlisted = new Set(this.ids);
  }

  listed(item: T): void {
    this.unlisted.delete(this.target.idOf(item));
    this.changed(item);
  }

  listEnded(revision: string): void {
    for (const id of this.unlisted) this.drop(id);
    this.unlisted.clear();
    this.target.relisted?.(revision);
    this.hasSettled = true;
    this.target.report.listed(this.target.resource);
    this.failing(undefined);
    this.target.changed?.();
  }

  changed(item: T): void {
    const id = this.target.idOf(item);
    this.ids.add(id);
    this.target.set(id, item);
    this.target.changed?.();
  }

  deleted(item: T): void {
    this.drop(this.target.idOf(item));
    this.target.changed?.();
  }

  rewound(): void {
    this.target.rewound?.();
  }

  failing(failure: WatchFailure | undefined): void {
    if (failure?.cause !== this.failure?.cause) this.target.report.watchFailing(this.target.resource, failure);
    this.failure = failure;
    if (!failure) {
      const wasRefused = this.refusal !== undefined;
      this.refusals = 0;
      this.refusal = undefined;
      if (wasRefused) this.target.changed?.();
    } else if (failure.kind === 'forbidden' || failure.kind === 'missing') {
      if (this.hasSettled && ++this.refusals <= REFUSALS_TOLERATED && !this.refusal) return;
      this.hasSettled = true;
      this.refusal = failure;
      for (const id of this.ids) this.drop(id);
      this.target.changed?.();
    }
  }

  private drop(id: string): void {
    this.ids.delete(id);
    this.target.set(id, undefined);
  }
}
