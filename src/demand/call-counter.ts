import type { Allocation, Call } from '../allocator/allocator.js';
import { quickHash } from '../base/hash.js';
import { hashKey } from '../ledger/hash.js';
import { idOf } from '../model/game-server.js';
import { matchesLabels } from '../model/labels.js';
import { UsherError } from '../protocol/errors.js';
import { stepsOf } from '../routing/steps.js';
import { attribute, type Attribution, type Route } from './attribution.js';
import type { Count } from './counts.js';
import { isInTemplates } from './new-server.js';

/** Most calls that ask to wait are served at once, and their servers are counted as taken. */
const WAITING_AFTER_SECONDS = 0.25;
/** For this long, a waiting call stays with the Fleet that it was found to be for, or with none. */
const ATTRIBUTED_SECONDS = 5;
/** Stands for the key of a call that is known to be no repeat, and that no grant here will answer. */
const NO_GRANT = '~';

/** Where counts go: to this cluster's own demand, or to another cluster. */
export interface CountSink {
  count(count: Count): void;
}

export type Outcome = Pick<Allocation, 'isRepeat' | 'cluster' | 'fleet' | 'server'> | UsherError;

interface Counted {
  readonly call: Pick<Call, 'request' | 'options' | 'stopwatch'>;
  readonly route: () => Route<CountSink>;
  readonly since: number;
  /** Made when it is first needed, which for most calls is never. */
  identity?: Required<Pick<Count, 'id' | 'key'>>;
  waitsFor?: { readonly at: number; readonly sink: CountSink | undefined; readonly count: Count | undefined };
}

/** One cluster that is out of reach, among others that are sold out, makes a call UNAVAILABLE. Overload is no lack of servers. */
const mayLackServer = ({ code, retryAfterMs }: UsherError) =>
  code === 'NO_CAPACITY' || (code === 'UNAVAILABLE' && retryAfterMs === undefined);

/** Whether the call had to make do with a later step or a worse cluster than the Fleet that it was for. */
function madeDo(
  { call: { request } }: Counted,
  route: Route<CountSink>,
  wanted: Attribution<CountSink>,
  got: Exclude<Outcome, UsherError>,
) {
  const { destination, selector, fleet } = wanted;
  if (got.cluster === destination.name && idOf({ ...destination, name: got.fleet }) === fleet) return false;
  // The call's own labels would make any server look like the room that it asked for.
  const labels = new Map([...got.server.labels].filter(([key]) => !request.metadata.labels.has(key)));
  const steps = stepsOf(request.selectors);
  const wantedStep = steps[request.selectors.indexOf(selector)] ?? 0;
  const step = steps[request.selectors.findIndex((each) => matchesLabels(each.labels.filter(isInTemplates), labels))];
  const { rank = Infinity } = route.destinations.find(({ name }) => name === got.cluster) ?? {};
  return (step ?? wantedStep) === wantedStep ? rank > destination.rank : (step ?? 0) > wantedStep;
}

/** Counts the calls that enter at this replica, and do not get the server that they want. */
export class CallCounter {
  private readonly mayWait = new Set<Counted>();

  constructor(
    private readonly now: () => number,
    private readonly random: () => number,
  ) {}

  /** Returns a function to call with the call's outcome. */
  begin(call: Counted['call'], route: Counted['route']): (outcome: Outcome) => void {
    const counted: Counted = { call, route, since: this.now() };
    if (call.options.waitMs) this.mayWait.add(counted);
    return (outcome) => {
      this.mayWait.delete(counted);
      if (outcome instanceof UsherError) this.refused(counted, outcome);
      else if (!outcome.isRepeat) this.served(counted, outcome);
    };
  }

  /** The calls that wait for a match now, by the cluster that they count in. */
  waiting(): Map<CountSink, Count[]> {
    const [now, bySink] = [this.now(), new Map<CountSink, Count[]>()];
    for (const counted of this.mayWait) {
      if (now - counted.since < WAITING_AFTER_SECONDS) break;
      if (counted.call.stopwatch?.hasServer) continue;
      if (!counted.waitsFor || now - counted.waitsFor.at > ATTRIBUTED_SECONDS) {
        const found = this.attributed(counted, counted.route(), true);
        counted.waitsFor = { at: now, sink: found?.destination.cluster, count: found?.count };
      }
      const { sink, count } = counted.waitsFor;
      if (sink && count && !bySink.get(sink)?.push(count)) bySink.set(sink, [count]);
    }
    return bySink;
  }

  private refused(counted: Counted, error: UsherError): void {
    const found = mayLackServer(error) && this.attributed(counted, counted.route(), error.code === 'NO_CAPACITY');
    if (found) found.destination.cluster.count({ ...found.count, refusal: Math.ceil(this.random() * 2 ** 31) });
  }

  /** A Fleet that callers prefer must grow, even though another serves them meanwhile. */
  private served(counted: Counted, allocation: Exclude<Outcome, UsherError>): void {
    const route = counted.route();
    const hadChoice =
      route.destinations.some(({ name }) => name !== allocation.cluster) ||
      counted.call.request.selectors.filter(({ state }) => state === 'Ready').length > 1;
    const found = hadChoice && this.attributed(counted, route, false);
    if (found && madeDo(counted, route, found, allocation))
      found.destination.cluster.count({ ...found.count, key: NO_GRANT });
  }

  private attributed(counted: Counted, route: Route<CountSink>, isSoldOut: boolean) {
    const { request, options } = counted.call;
    const { idempotencyKey } = options;
    const { id, key } = (counted.identity ??= {
      id: quickHash(request.namespace, quickHash(idempotencyKey ?? String(this.random()))),
      key: idempotencyKey === undefined ? '' : hashKey(idempotencyKey),
    });
    const found = attribute(counted.call, route, { id, isSoldOut });
    return found && { ...found, count: { id, key, fleet: found.fleet, share: found.share, group: found.group } };
  }
}
