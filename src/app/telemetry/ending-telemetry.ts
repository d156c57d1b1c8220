import { Counter } from 'prom-client';
import type { EndingCensus } from '../../allocator/endings/endings.js';
import type { Entry } from '../../allocator/inventory/listing.js';
import type { Report } from '../../allocator/report.js';
import type { Log } from '../../base/log.js';
import type { Metrics, Sample } from '../../base/metrics.js';
import { idOf } from '../../model/game-server.js';

const FLEET_LABELS = ['gameserver_namespace', 'fleet'];
const PROBLEMS_REMEMBERED = 1000;

const labelsOf = ({ observed, fleet }: Entry) => ({ gameserver_namespace: observed.namespace, fleet });

/** Counted here, because prom-client takes far longer over one sample for each server. */
function countBy(all: readonly Sample[0][]): Iterable<Sample> {
  const counts = new Map<string, Sample>();
  for (const labels of all) {
    const key = Object.values(labels).join(' ');
    counts.set(key, [labels, (counts.get(key)?.[1] ?? 0) + 1]);
  }
  return counts.values();
}

/** Logs and metrics about empty servers. */
export function endingTelemetry(log: Log, metrics: Metrics) {
  const reclaims = new Counter({
    name: 'usher_reclaimed_servers_total',
    help: 'Servers that were shut down after they had been seen empty.',
    labelNames: [...FLEET_LABELS, 'cause'],
    registers: [metrics.registry],
  });
  const logged = new Set<string>();

  const report: Pick<Report, 'reclaimed' | 'couldNotReclaim' | 'badAnnotation'> = {
    reclaimed(entry, cause, emptyMs) {
      reclaims.inc({ ...labelsOf(entry), cause });
      log.info({ server: idOf(entry.observed), cause, emptySeconds: Math.round(emptyMs / 1000) }, 'reclaimed');
    },
    couldNotReclaim({ observed }, cause) {
      log.error({ server: idOf(observed), cause }, 'gave up on an empty server');
    },
    badAnnotation({ observed, fleet }, problem) {
      // One line for all the servers of a Fleet.
      const key = [observed.namespace, fleet, problem.cause].join(' ');
      if (logged.size >= PROBLEMS_REMEMBERED) logged.clear();
      if (!logged.has(key))
        log.warn({ server: idOf(observed), fleet, ...problem }, 'a bad annotation keeps servers from ending');
      logged.add(key);
    },
  };

  function gauge(census: () => EndingCensus): void {
    const count = (entries: readonly Entry[]) => countBy(entries.map(labelsOf));
    metrics.gauge('empty_servers', 'Allocated servers with nobody on them.', () => count(census().empty), FLEET_LABELS);
    metrics.gauge(
      'never_counting_servers',
      'Servers that look empty, of a build that has not been seen to count a player.',
      () => count(census().neverCounting()),
      FLEET_LABELS,
    );
    metrics.gauge(
      'badly_annotated_servers',
      'Servers that a bad annotation keeps from ending.',
      () => countBy(Array.from(census().problems, ([entry, { annotation }]) => ({ ...labelsOf(entry), annotation }))),
      [...FLEET_LABELS, 'annotation'],
    );
  }

  return { report, gauge };
}
