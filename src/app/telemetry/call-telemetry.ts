import type { CallFacts, CallRecords } from '../../api/call-records.js';
import { STATES } from '../../api/kubernetes/allocation-status.js';
import { UsherError } from '../../protocol/errors.js';
import { boundedWarning, type Log } from '../../base/log.js';
import { SECONDS, type Metrics } from '../../base/metrics.js';
import { hashKey } from '../../ledger/hash.js';
import { APIS } from '../../net/transport/exchange.js';
import { askedIn, listValuesIn } from './asked.js';

const AGONES_LABELS = ['fleet_name', 'cluster_name', 'is_multicluster', 'status', 'scheduling_strategy'];
const UNREAD_CALL = { ...Object.fromEntries(AGONES_LABELS.map((label) => [label, 'none'])), status: 'error' };
const NO_FLEET = { gameserver_namespace: '', fleet: '' };
const LOGGED_CAUSE_LENGTH = 400;

const rounded = (ms: number | undefined) => (ms === undefined ? undefined : Math.round(ms * 10) / 10);

/** A log line and metrics for each call that can change something. */
export function callTelemetry(log: Log, metrics: Metrics, logsListValues: boolean): CallRecords {
  const durations = metrics.histogram(
    'agones_gameserver_allocations_duration_seconds',
    'Allocate calls.',
    AGONES_LABELS,
    SECONDS,
  );
  const retries = metrics.histogram(
    'agones_gameserver_allocations_retry_total',
    'Retries per grant.',
    AGONES_LABELS,
    [1, 2, 3, 4, 5],
  );
  const countCall = metrics.counterBy(
    'calls_total',
    'Allocate calls.',
    APIS.flatMap((api) => ['OK', 'NO_CAPACITY', 'UNAVAILABLE'].map((code) => ({ api, code, ...NO_FLEET }))),
  );
  const countConfirm = metrics.counter('confirms_total', 'Confirm calls.', 'code', ['OK', 'NOT_FOUND']);
  const countRelease = metrics.counter('releases_total', 'Release calls.', 'outcome', [
    'SHUT_DOWN',
    'RETURNED',
    'NOT_FOUND',
    'error',
  ]);

  const warnOfFlood = boundedWarning(log, 'refused a flood of calls');
  const warnOfStranger = boundedWarning(log, 'refused a call');

  function write(
    message: string,
    facts: CallFacts,
    error: UsherError | undefined,
    fields: { source?: string | undefined } & Record<string, unknown>,
  ) {
    const { namespace, options, client, traceparent, stopwatch, receivedAt } = facts;
    const key = options?.idempotencyKey;
    const spent = stopwatch.read();
    // A complaint about a request can quote from it, annotation values included, so only its field is logged.
    const cause = error?.code === 'INVALID_ARGUMENT' && !error.isFixedText ? error.field : error?.message;
    const line = {
      code: error?.code ?? 'OK',
      namespace,
      key,
      // Lapses, give-backs and `usher describe` show this, because the key itself is not stored.
      keyHash: key === undefined ? undefined : hashKey(key),
      confirmWithinMs: options?.confirmWithinMs,
      ...fields,
      source: fields.source === 'local' ? undefined : fields.source,
      client,
      api: facts.api,
      forwarded: facts.isForwarded,
      traceId: traceparent?.slice(3, 35),
      ms: rounded(performance.now() - receivedAt),
      waitingMs: rounded(spent.waiting),
      queuedMs: rounded(spent.queued),
      writingMs: rounded(spent.writing),
      loadingMs: rounded(spent.loading),
      forwardingMs: rounded(spent.forwarding),
      cause: cause?.slice(0, LOGGED_CAUSE_LENGTH),
    };
    log[error?.code === 'INTERNAL' ? 'error' : 'info'](line, message);
  }

  const split = <T>(outcome: T | UsherError) =>
    outcome instanceof UsherError ? { error: outcome } : { result: outcome };

  return {
    allocate(facts, request, outcome) {
      const { error, result } = split(outcome);
      const fleet = result?.fleet ?? facts.fleet ?? '';
      const labels = {
        fleet_name: (result?.fleet ?? '') || 'none',
        cluster_name: (result?.cluster ?? '') || 'none',
        is_multicluster: request ? String(request.policySelector !== undefined) : 'none',
        status: error ? (STATES[error.code] ?? 'error') : 'Allocated',
        scheduling_strategy: request?.scheduling ?? 'none',
      };
      if (!facts.isForwarded) {
        durations.observe(labels, (performance.now() - facts.receivedAt) / 1000);
        if (result) retries.observe({ ...labels, status: 'Success' }, result.retries);
        const gameserver_namespace = fleet && (facts.namespace ?? '');
        countCall({ api: facts.api, code: error?.code ?? 'OK', gameserver_namespace, fleet });
      }
      write('allocate', facts, error, {
        fleet: fleet || undefined,
        asked: request && askedIn(request),
        listValues: request && logsListValues ? listValuesIn(request) : undefined,
        repeat: result?.isRepeat,
        server: result?.server.name,
        skipped: result?.skipped?.[0] && `${result.skipped[0].key}: ${result.skipped[0].cause}`,
        source: result?.source,
      });
    },
    turnedAway(client, namespace, { code, message: cause }) {
      durations.observe(UNREAD_CALL, 0);
      countCall({ api: 'grpc', code, ...NO_FLEET });
      warnOfFlood({ code, client, namespace, cause });
    },
    unauthenticated(api, address, isAllocate, { code, message: cause }) {
      if (isAllocate) countCall({ api, code, ...NO_FLEET });
      warnOfStranger({ code, address, api, cause });
    },
    close(facts, { namespace, target, isClosed }, servers) {
      write(isClosed ? 'close' : 'reopen', facts, undefined, { namespace, ...target, servers });
    },
    confirm(facts, outcome) {
      const { error, result } = split(outcome);
      if (!facts.isForwarded) countConfirm(error?.code ?? 'OK');
      write('confirm', facts, error, { server: result?.reply.allocation?.gameServerName, source: result?.source });
    },
    release(facts, answer) {
      const { error, result } = split(answer);
      const { outcome, gameServerName, kept, endsAt } = result?.reply ?? {};
      if (!facts.isForwarded) countRelease(outcome ?? 'error');
      const isFound = result && outcome !== 'NOT_FOUND';
      const released = isFound && { server: gameServerName, source: result.source };
      write('release', facts, error, {
        outcome,
        ...released,
        ...(kept?.length && { kept }),
        ...(endsAt && { endsAt }),
      });
    },
  };
}
