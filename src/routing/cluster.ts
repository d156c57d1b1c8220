// What routing knows of a cluster. A replica and the client each bring their own kinds.
import type { CallName, ReplyOf, RequestOf } from '../protocol/calls.js';
import type { Unanswered } from '../protocol/types.js';

export interface CallContext {
  /** On the clock of `performance.now()`. */
  readonly deadline: number;
  /** Aborted when the caller has left. */
  readonly signal?: AbortSignal | undefined;
}

export interface Answer<Reply> {
  readonly reply: Reply;
  /** The name of the cluster that the reply is about. Empty if it has none. */
  readonly cluster: string;
  /** "local", or the address that answered. */
  readonly source: string;
}

export interface Cluster<Context = never> {
  readonly name: string;
  /** Tells apart two clusters that claim one name. */
  readonly id: string;
  /** For messages. */
  readonly label: string;
  /** Set if it is one of a policy's endpoints. */
  readonly endpoint?: string;
  /** If not, a call will probably fail. */
  readonly isServing: boolean;
  /** For DryRun and FindGrant, the context holds the Allocate call that they are about. Rejects with an UsherError. */
  ask<Name extends CallName>(name: Name, request: RequestOf<Name>, context: Context): Promise<Answer<ReplyOf<Name>>>;
}

export interface ClusterList<Each> {
  readonly clusters: readonly Each[];
  /** What may be a cluster, and cannot be asked. */
  readonly missing: readonly Unanswered[];
}

/** The same call, with less time. */
export const within = <Context extends CallContext>(ms: number, context: Context): Context => ({
  ...context,
  deadline: Math.min(context.deadline, performance.now() + ms),
});

export const msLeftFor = ({ deadline }: CallContext): number => deadline - performance.now();
