import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import path from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import { allocationApiTelemetry } from '../../dist/app/telemetry/allocation-api-telemetry.js';
import { gaugeDemand, webhookTelemetry } from '../../dist/app/telemetry/demand-telemetry.js';
import { rightsTelemetry } from '../../dist/app/telemetry/rights-telemetry.js';
import { createLog } from '../../dist/base/log.js';
import { Metrics } from '../../dist/base/metrics.js';
import { findTool } from '../../scripts/tools.js';
import { helmOn } from '../support/helm.js';
import { send } from '../support/http.js';
import { freePort, inTurn, launch, ROOT, until, untilRunning, writeFiles } from '../support/processes.js';
import { startDev } from '../support/replica.js';

const SET_ALERTS = {
  no_certificate: 'UsherClusterSetNoCertificate',
  unresolved: 'UsherClusterSetUnresolved',
  silent_address: 'UsherClusterSetSilentAddress',
  refused: 'UsherClusterSetRefused',
  outside: 'UsherClusterSetOutside',
  same_name: 'UsherClusterSetSameName',
  one_sided: 'UsherClusterSetOneSided',
};

describe('the alerts and the dashboard', () => {
  it('use metrics that exist, run in Prometheus, and have a runbook', async () => {
    const on = { enabled: true };
    const objects = await helmOn().objects({ monitoring: { alerts: on, dashboard: on, serviceMonitor: on } });
    const find = (wanted) => objects.find(({ kind }) => kind === wanted);
    const { rules } = find('PrometheusRule').spec.groups[0];
    const queries = JSON.parse(find('ConfigMap').data['usher.json']).panels.flatMap(({ targets = [] }) =>
      targets.map(({ expr }) => expr),
    );
    const scraped = objects.find(({ kind, metadata }) => kind === 'Service' && metadata.labels['usher.dev/metrics']);
    expect(scraped.metadata.labels).toMatchObject(find('ServiceMonitor').spec.selector.matchLabels);

    const [METRICS_PORT, port] = [await freePort(), await freePort()];
    // A set of one: the port defaults to the replica's own.
    const dev = await startDev([], { METRICS_PORT, CLUSTER_SET: '127.0.0.1' });
    // Only a replica on a cluster counts refused requests, and has the webhook.
    const onCluster = new Metrics();
    rightsTelemetry(createLog('fatal'), onCluster);
    allocationApiTelemetry({}, createLog('fatal'), onCluster)();
    const sizesNothing = { demand: { sized: () => [], missedSyncs: () => [] } };
    gaugeDemand(onCluster, sizesNothing);
    webhookTelemetry(createLog('fatal'), onCluster, sizesNothing);
    const page = (await dev.probe('/metrics')).text + (await onCluster.registry.metrics());
    const used = [...rules.map(({ expr }) => expr), ...queries].join(' ').match(/\b(?:usher|agones)_\w+/g);
    expect
      .soft(used.filter((name) => !page.includes(`# TYPE ${name.replace(/_(?:bucket|count|sum)$/, '')} `)))
      .toEqual([]);
    // The Prometheus operator overwrites these two labels.
    expect(
      [...rules.map(({ expr }) => expr), ...queries].filter((expr) =>
        /by \([^)]*\b(?:endpoint|namespace)\b/.test(expr),
      ),
    ).toEqual([]);
    const runbook = fs.readFileSync(path.join(ROOT, 'docs/operations.md'), 'utf8');
    expect(rules.filter(({ alert }) => !runbook.includes(alert))).toEqual([]);

    // Stands for further replicas of a set. While one of them reaches a cluster, that is no cause for an alert.
    const reach = (...values) =>
      values.map((up, n) => `usher_cluster_set_up{cluster_name="us",pod="${n}"} ${up}\n`).join('');
    let samples = reach(0, 1);
    const others = http.createServer((_request, reply) => reply.setHeader('content-type', 'text/plain').end(samples));
    await once(others.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => others.close().closeAllConnections());

    const target = {
      targets: [METRICS_PORT, others.address().port].map((each) => `127.0.0.1:${each}`),
      labels: { namespace: 'usher' },
    };
    const config = {
      global: { scrape_interval: '200ms', evaluation_interval: '200ms' },
      rule_files: ['rules.yaml'],
      scrape_configs: [{ job_name: scraped.metadata.name, static_configs: [target] }],
    };
    const cwd = writeFiles({
      'prometheus.yml': JSON.stringify(config),
      'rules.yaml': JSON.stringify(find('PrometheusRule').spec),
    });
    const prometheus = launch(
      findTool('prometheus'),
      [`--web.listen-address=127.0.0.1:${port}`, '--config.file=prometheus.yml'],
      { cwd },
    );
    const api = (route) => send(`http://127.0.0.1:${port}/api/v1/${route}`);
    const query = (expr) =>
      api(`query?query=${encodeURIComponent(expr.replace(/\$__rate_interval/g, '1m').replace(/\$\w+/g, '.*'))}`);
    await untilRunning(prometheus, 'a scrape', async () => (await query('usher_ready')).text.includes('"value"'));
    for (const expr of queries) expect((await query(expr)).status, expr).toBe(200);

    const active = async () => {
      const states = (await api('rules')).json.data.groups[0].rules;
      return states.filter(({ health, state }) => health !== 'ok' || state !== 'inactive').map(({ name }) => name);
    };
    await expect.poll(active, { timeout: 20_000 }).toEqual([]);
    samples = reach(0, 0);
    await expect.poll(active, { timeout: 20_000 }).toEqual(['UsherClusterUnreachable']);
    for (const [problem, alert] of Object.entries(SET_ALERTS)) {
      samples = `${reach(0, 1)}usher_cluster_set_problems{problem="${problem}"} 1\n`;
      await expect.poll(active, { timeout: 20_000 }).toEqual([alert]);
    }
    samples = `${reach(0, 1)}usher_shrinking_held{reason="unheard"} 1\n`;
    await expect.poll(active, { timeout: 20_000 }).toEqual(['UsherReplicaUnheard']);
    for (const [sample, alerts] of [
      ['usher_badly_annotated_servers{fleet="arena",annotation="usher.dev/players"} 1', ['UsherBadAnnotation']],
      ['usher_never_counting_servers{fleet="arena"} 2', []],
      ['usher_never_counting_servers{fleet="arena"} 3', ['UsherBuildNeverCounts']],
      ['usher_fleet_size_wanted{fleet="arena"} 9\nusher_fleet_size_maximum{fleet="arena"} 8', ['UsherFleetAtMaximum']],
      ['usher_fleet_size_wanted{fleet="arena"} 8\nusher_fleet_size_maximum{fleet="arena"} 8', []],
      ['usher_fleet_missed_syncs{fleet="arena"} 4', ['UsherFleetNotSized']],
      // Nobody has served it yet, as in a cluster without Agones.
      ['usher_allocation_api_served 0', []],
      ['usher_never_counting_servers{fleet="arena"} 3\nusher_allocation_api_served 1', ['UsherBuildNeverCounts']],
      ['usher_allocation_api_served 0', ['UsherAllocationApiUnserved']],
    ]) {
      samples = `${reach(0, 1)}${sample}\n`;
      await expect.poll(active, { timeout: 20_000 }).toEqual(alerts);
    }
    samples = `${reach(0, 1)}usher_shed_calls_total{reason="writes"} 0\n`;
    await until('a scrape', async () => (await query('count(usher_shed_calls_total) == 4')).text.includes('"value"'));
    samples = `${reach(0, 1)}usher_shed_calls_total{reason="writes"} 500\n`;
    await expect.poll(active, { timeout: 20_000 }).toEqual(['UsherOverloaded']);
    await inTurn(4, 4, (index) =>
      dev.client.allocate({ namespace: 'default' }, { idempotencyKey: `${index}`, confirmWithinMs: 1000 }),
    );
    await until('an alert', async () => (await active()).includes('UsherGrantsLapsing'));
    fs.writeFileSync(`${dev.certsDir}/server/tls.crt`, 'damaged');
    await until('an alert', async () => (await active()).includes('UsherBadReload'));
    await dev.stop();
    await until('an alert', async () => (await active()).includes('UsherNoReadyReplica'));
  });
});
