import { notRun, type UsherError } from '../protocol/errors.js';

/** Beyond the limit, this share of it again is kept for namespaces that use no more than `SMALL_SHARE`. */
const RESERVE = 0.2;
const SMALL_SHARE = 0.05;

/** A limit on what the calls in progress may hold. A namespace that fills it leaves room for the others. */
export class Allowance {
  used = 0;
  private readonly byNamespace = new Map<string, number>();
  private readonly refusal: UsherError;

  constructor(
    private readonly limit: number,
    cause: string,
  ) {
    this.refusal = notRun(`overloaded: ${cause}`);
  }

  /** Throws unless there is room. */
  check(namespace: string, amount = 1): void {
    const isSmall = (this.byNamespace.get(namespace) ?? 0) + amount <= this.limit * SMALL_SHARE;
    if (this.used + amount > this.limit * (isSmall ? 1 + RESERVE : 1)) throw this.refusal;
  }

  /** Throws unless there is room. Returns the function that gives the room back. */
  take(namespace: string, amount = 1): () => void {
    this.check(namespace, amount);
    this.add(namespace, amount);
    return this.add.bind(this, namespace, -amount);
  }

  private add(namespace: string, amount: number): void {
    const total = (this.byNamespace.get(namespace) ?? 0) + amount;
    if (total > 0) this.byNamespace.set(namespace, total);
    else this.byNamespace.delete(namespace);
    this.used += amount;
  }
}

const MAX_CALLS = 10_000;
const callsOfKind = (kind: string) => new Allowance(MAX_CALLS, `${MAX_CALLS} ${kind} are already waiting`);

/** The calls that save a match have allowances of their own, which allocations and lists cannot use up. */
export const callAllowances = () => ({
  allocate: callsOfKind('calls'),
  getGrant: callsOfKind('GetGrant calls'),
  confirm: callsOfKind('Confirm calls'),
  release: callsOfKind('Release calls'),
});

export type CallKind = keyof ReturnType<typeof callAllowances>;
