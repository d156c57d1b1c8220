// What routing knows of a cluster. A replica and the client each bring their own kinds.
import type { CallName, ReplyOf, RequestOf } from '../protocol/calls.js';
import type { Unanswered } from '../protocol/types.js';
import type { Place } from './rank.js';

export interface CallContext {
  /** On the clock of `performance.now()`. */
  readonly deadline: number;
  /** Aborted when the caller has left. */
  readonly signal?: AbortSignal | undefined;
  /** Calls with one seed go to the same Pod of a cluster, which knows of their writes before its watch shows them. */
  readonly seed?: string | undefined;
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
  readonly place?: Place;
  /** If not, a call will probably fail. */
  readonly isServing: boolean;
  /** It has not been serving for so long that calls no longer wait for it. */
  readonly isOutOfReach: boolean;
  /** For DryRun and FindGrant, the context holds the Allocate call that they are about. Rejects with an UsherError. */
  ask<Name extends CallName>(name: Name, request: RequestOf<Name>, context: Context): Promise<Answer<ReplyOf<Name>>>;
}

/** A cluster of a set, or behind a client's address. */
export interface PlacedCluster<Context = never> extends Cluster<Context> {
  readonly place: Place;
  /** It left DNS so long ago that it counts as having no servers. It may still hold keys. */
  readonly isGone: boolean;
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
