import { Counter } from 'prom-client';
import type { Log } from '../../base/log.js';
import type { Metrics } from '../../base/metrics.js';
import type { Right } from '../../store/kubernetes/client/api-exchange.js';

/** A right that is withheld on purpose is asked for again and again. */
const LOGGED_EVERY_MS = 600_000;

/** Returns a function to call with each request that the API server refused for want of a right. */
export function rightsTelemetry(log: Log, metrics: Metrics): (right: Right, cause: string) => void {
  const refusals = new Counter({
    name: 'usher_forbidden_requests_total',
    help: 'Requests to the API server that were refused for want of a right.',
    labelNames: ['verb', 'resource'],
    registers: [metrics.registry],
  });
  const loggedAt = new Map<string, number>();
  return (right, cause) => {
    refusals.inc({ ...right });
    const name = `${right.verb} ${right.resource}`;
    if (performance.now() - (loggedAt.get(name) ?? -Infinity) < LOGGED_EVERY_MS) return;
    loggedAt.set(name, performance.now());
    log.warn({ ...right, cause }, 'lacks a right');
  };
}
