import { randomUUID } from 'node:crypto';
import type { CallName, ReplyOf, RequestOf } from '../../protocol/calls.js';
import { asUsherError, unavailable, UsherError } from '../../protocol/errors.js';
import { AllocateCall } from '../../remote/allocate-call.js';
import type { Connection } from '../../remote/connection.js';
import type { RemoteContext } from '../../remote/pods/retrier.js';
import type { Allocating, Granted } from '../../remote/sender.js';
import { AttemptMarks } from '../../routing/attempt-marks.js';
import { msLeftFor, within, type Answer } from '../../routing/cluster.js';
import type { QuestionName } from '../../routing/questions.js';
import { OtherCluster } from '../other-cluster.js';
import type { Peer } from './peer.js';
import { namesOf } from './policy.js';

/** A new connection is waited for this long in all, not by each call, so a silent peer holds up only the first. */
const CONNECT_PATIENCE_MS = 2000;
/** The rest of the time is kept for asking again. */
const FIRST_ASK_SHARE = 2 / 3;

/** The cluster behind one endpoint of a policy. */
export class PolicyCluster extends OtherCluster {
  readonly name: string;
  readonly id = '';
  readonly label: string;
  readonly namespace: string;
  readonly endpoint: string;

  constructor(private readonly peer: Peer) {
    super(peer.report);
    ({ name: this.name, label: this.label } = namesOf(peer.policy));
    [this.namespace, this.endpoint] = [peer.policy.serverNamespace, peer.endpoint];
  }

  get isServing(): boolean {
    const { state } = this.peer.condition;
    return state === 'up' || (state === 'connecting' && this.patienceMs > 0);
  }

  get isOutOfReach(): boolean {
    return !this.isServing && this.peer.connection?.clusters.every(({ isOutOfReach }) => isOutOfReach) !== false;
  }

  protected sourceOf(): string {
    return this.endpoint;
  }

  protected take(call: Allocating, isLast: boolean): Promise<Granted> {
    this.peer.calls++;
    return this.forward(call, isLast).finally(() => this.peer.calls--);
  }

  /** These calls change no peer's standing: a grant must be released even where no new one can be made. */
  protected async send<Name extends CallName>(name: Name, request: RequestOf<Name>, context: RemoteContext) {
    const connection = await this.connected(Math.min(msLeftFor(context) / 2, this.patienceMs));
    const { state, isUsher } = connection?.balancer.status ?? {};
    if (!connection || state !== 'up') throw unavailable(this.peer.condition.cause || 'still connecting');
    // Agones can take nothing back.
    if (!isUsher && name === 'GiveBack') return { reply: { outcome: 'NOT_FOUND' } } as Answer<ReplyOf<Name>>;
    if (!isUsher) throw new UsherError('UNIMPLEMENTED', 'it runs the Agones allocator, which keeps no keys');
    const question: object = request;
    return connection.ask(name as QuestionName, question, context) as Promise<Answer<ReplyOf<Name>>>;
  }

  private get patienceMs(): number {
    return this.peer.connectingSince + CONNECT_PATIENCE_MS - performance.now();
  }

  private async connected(withinMs: number): Promise<Connection | undefined> {
    if (withinMs > 0 && this.peer.condition.state === 'connecting') await this.peer.settled(withinMs);
    return this.peer.connection;
  }

  private async forward(call: Allocating, isLast: boolean): Promise<Granted> {
    const { peer, namespace } = this;
    const connection = await this.connected(Math.min(msLeftFor(call), isLast ? Infinity : this.patienceMs));
    const { state, cause } = peer.condition;
    if (state === 'broken') throw new UsherError('FAILED_PRECONDITION', `policy ${peer.policy.name}: ${cause}`);
    if (state !== 'up' || !connection) throw unavailable(cause || 'still connecting');

    const { idempotencyKey, isFirst = false, isRetry = false, replyWhen } = call.options;
    const marks = new AttemptMarks({ isFirst, isRetry, newId: randomUUID });
    const { isUsher } = connection.balancer.status;
    const withdraw = (callId: string) => {
      if (isUsher) peer.withdrawals.add({ namespace, idempotencyKey, callId });
      else peer.report.withdrew(peer.endpoint, 'abandoned');
    };

    const allowedMs = msLeftFor(call);
    // A peer that waits for a game to load gives up at its deadline, and is not slow.
    const share = isUsher && !replyWhen ? FIRST_ASK_SHARE : 1;
    let answer = await this.sendOnce(connection, within(allowedMs * share, call), marks);
    // Agones ignores the key, so asking it again could take a second server.
    if (marks.isInDoubt && isUsher && peer.connection?.balancer.status.isUsher && !call.signal?.aborted)
      answer = await this.sendOnce(peer.connection, call, marks);
    marks.unanswered.forEach(withdraw);
    if (answer instanceof UsherError)
      throw Object.assign(this.judge(answer, call, allowedMs), {
        outcomeUnknown: marks.isInDoubt,
        lostIds: marks.unanswered,
      });
    peer.breaker.answered();
    return { ...answer, withdraw: withdraw.bind(null, marks.latest?.id ?? '') };
  }

  private async sendOnce(connection: Connection, call: Allocating, marks: AttemptMarks): Promise<Granted | UsherError> {
    const { request, options, deadline, signal, traceparent } = call;
    if (msLeftFor(call) < 1) return new UsherError('DEADLINE_EXCEEDED', 'no time was left');
    const { id: callId, ...marked } = marks.next();
    const [sent, context] = [
      { ...options, ...marked, callId },
      { deadline, signal, traceparent },
    ];
    try {
      const granted = await new AllocateCall(connection, request, sent, options.idempotencyKey, context).run();
      marks.answered();
      return granted;
    } catch (thrown) {
      const error = asUsherError(thrown);
      // What cannot be withdrawn from Agones is reported in the same place.
      if (error.outcomeUnknown) marks.lost({ isUsher: true });
      return error;
    }
  }

  private judge(error: UsherError, { signal }: Allocating, allowedMs: number): UsherError {
    const { code, message } = error;
    const { breaker } = this.peer;
    // An overloaded peer still grants, so it stays in use.
    if (this.isVerdict(error) || error.retryAfterMs !== undefined) {
      breaker.answered();
      return error;
    }
    const isLate = code === 'DEADLINE_EXCEEDED';
    const cause = isLate ? `no answer within ${Math.round(allowedMs)} ms` : `${code}: ${message}`;
    if (isLate) breaker.timedOut(allowedMs, cause);
    else if (!signal?.aborted) breaker.failed(cause);
    return unavailable(cause);
  }
}
