import type { CallName, RequestOf } from '../../protocol/calls.js';
import { asUsherError, type UsherError } from '../../protocol/errors.js';
import type { RemoteCluster } from '../../remote/connection.js';
import type { RemoteContext } from '../../remote/pods/retrier.js';
import type { Allocating, Sender } from '../../remote/sender.js';
import type { Answer } from '../../routing/cluster.js';
import type { Place } from '../../routing/rank.js';
import { OtherCluster } from '../other-cluster.js';
import type { Asking } from '../scope.js';
import type { SetReport } from './report.js';
import { vouchingFor } from './vouching.js';

/** A cluster of the set, reached through other Pods. It may be this Pod's own. */
export class SetCluster extends OtherCluster {
  readonly namespace = undefined;
  /** Why it does not take this Pod for a peer, if its last answer said so. */
  refusal: string | undefined;

  constructor(
    readonly remote: RemoteCluster,
    readonly isHere: boolean,
    private readonly sender: Sender,
    private readonly report: SetReport,
  ) {
    super(report);
  }

  get name(): string {
    return this.remote.name;
  }

  get id(): string {
    return this.remote.id;
  }

  get label(): string {
    return this.remote.label;
  }

  get isServing(): boolean {
    return this.remote.isServing;
  }

  get isOutOfReach(): boolean {
    return this.remote.isOutOfReach;
  }

  get isGone(): boolean {
    return this.remote.isGone;
  }

  get place(): Place {
    return this.remote.place;
  }

  protected override contextFor(context: Asking): RemoteContext {
    return { ...super.contextFor(context), headers: vouchingFor(context.caller) };
  }

  /** It applies its client policy to the caller, and not to this Pod. */
  protected override isVerdict(error: UsherError): boolean {
    return super.isVerdict(error) || (error.code === 'PERMISSION_DENIED' && error.reason !== 'NOT_A_PEER');
  }

  protected sourceOf({ source }: Answer<unknown>): string {
    return this.isHere ? 'local' : source;
  }

  protected take(call: Allocating) {
    const { remote } = this;
    return this.noted(this.sender.allocate({ ...call, cluster: remote, patienceMs: () => remote.graceMsLeft }));
  }

  protected send<Name extends CallName>(name: Name, request: RequestOf<Name>, context: RemoteContext) {
    return this.noted(this.remote.ask(name, request, context));
  }

  private async noted<Result>(answer: Promise<Result>): Promise<Result> {
    this.report.asked();
    try {
      const result = await answer;
      this.refusal = undefined;
      return result;
    } catch (thrown) {
      const error = asUsherError(thrown);
      if (error.reason === 'NOT_A_PEER') this.refusal = error.message;
      else if (this.isVerdict(error)) this.refusal = undefined;
      throw error;
    }
  }
}
