import { Counter } from 'prom-client';
import type { EndingCensus } from '../../allocator/endings/endings.js';
import type { Entry } from '../../allocator/inventory/listing.js';
import type { Report } from '../../allocator/report.js';
import type { Log } from '../../base/log.js';
import type { Metrics, Sample } from '../../base/metrics.js';
import { EMPTY_FOR_ANNOTATION, PLAYERS_ANNOTATION } from '../../model/ending-rule.js';

const FLEET_LABELS = ['gameserver_namespace', 'fleet'];
const PROBLEMS_REMEMBERED = 1000;

const labelsOf = ({ observed, fleet }: Entry) => ({ gameserver_namespace: observed.namespace, fleet });
const fieldsOf = ({ observed: { namespace, name }, fleet }: Entry) => ({ namespace, fleet, server: name });

/** Counted here, with nothing made for each server, because every scrape visits them all. */
function countByFleet(entries: readonly Entry[], moreLabels?: Record<string, string>): Sample[] {
  const namespaces = new Map<string, Map<string, number>>();
  for (const { observed, fleet } of entries) {
    const counts = namespaces.get(observed.namespace) ?? new Map<string, number>();
    namespaces.set(observed.namespace, counts.set(fleet, (counts.get(fleet) ?? 0) + 1));
  }
  return [...namespaces].flatMap(([gameserver_namespace, counts]) =>
    Array.from(counts, ([fleet, count]): Sample => [{ gameserver_namespace, fleet, ...moreLabels }, count]),
  );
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
      log.info({ ...fieldsOf(entry), cause, emptySeconds: Math.round(emptyMs / 1000) }, 'reclaimed');
    },
    couldNotReclaim(entry, cause) {
      log.error({ ...fieldsOf(entry), cause }, 'gave up on an empty server');
    },
    badAnnotation(entry, problem) {
      // One line for all the servers of a Fleet.
      const key = [entry.observed.namespace, entry.fleet, problem.cause].join(' ');
      if (logged.size >= PROBLEMS_REMEMBERED) logged.clear();
      if (!logged.has(key)) log.warn({ ...fieldsOf(entry), ...problem }, 'a bad annotation keeps servers from ending');
      logged.add(key);
    },
  };

  function gauge(census: () => EndingCensus): void {
    metrics.gauge(
      'empty_servers',
      'Allocated servers with nobody on them.',
      () => countByFleet(census().empty()),
      FLEET_LABELS,
    );
    metrics.gauge(
      'never_counting_servers',
      'Servers that look empty, of a build that has not been seen to count a player.',
      () => countByFleet(census().neverCounting()),
      FLEET_LABELS,
    );
    metrics.gauge(
      'badly_annotated_servers',
      'Servers that a bad annotation keeps from ending.',
      () => {
        const { problems } = census();
        const entries = [...problems.keys()];
        return [PLAYERS_ANNOTATION, EMPTY_FOR_ANNOTATION].flatMap((annotation) =>
          countByFleet(
            entries.filter((entry) => problems.get(entry)?.annotation === annotation),
            { annotation },
          ),
        );
      },
      [...FLEET_LABELS, 'annotation'],
    );
  }

  return { report, gauge };
}
