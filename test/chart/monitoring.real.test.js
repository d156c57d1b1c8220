import fs from 'node:fs';
import { describe, expect, it } from 'vitest';
import { allocationApiTelemetry } from '../../dist/app/telemetry/allocation-api-telemetry.js';
import { gaugeDemand, webhookTelemetry } from '../../dist/app/telemetry/demand-telemetry.js';
import { rightsTelemetry } from '../../dist/app/telemetry/rights-telemetry.js';
import { createLog } from '../../dist/base/log.js';
import { Metrics } from '../../dist/base/metrics.js';
import { findTool } from '../../scripts/tools.js';
import { helmOn } from '../support/helm.js';
import { send } from '../support/http.js';
import { createPki } from '../support/pki.js';
import { freePort, inTurn, launch, until, untilRunning, writeFiles } from '../support/processes.js';
import { startDev } from '../support/replica.js';

describe('the alerts and the dashboard', () => {
  it("use metrics that exist, and see a real replica's troubles in Prometheus", async () => {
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
    const target = { targets: [`127.0.0.1:${METRICS_PORT}`], labels: { namespace: 'usher' } };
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
      api(
        `query?query=${encodeURIComponent(expr.replace(/\$__(?:rate_interval|range)/g, '5m').replace(/\$\w+/g, '.*'))}`,
      );
    await untilRunning(prometheus, 'a scrape', async () => (await query('usher_ready')).text.includes('"value"'));
    for (const expr of queries) expect((await query(expr)).status, expr).toBe(200);

    const active = async () => {
      const states = (await api('rules')).json.data.groups[0].rules;
      return states.filter(({ health, state }) => health !== 'ok' || state !== 'inactive').map(({ name }) => name);
    };
    await expect.poll(active, { timeout: 20_000 }).toEqual([]);
    const soldOut = {
      namespace: 'default',
      gameServerSelectors: [{ matchLabels: { 'agones.dev/fleet': 'demo', map: 'none' } }],
    };
    const stranger = { ...dev.tls, ...createPki().client, ca: dev.tls.ca };
    const troubles = {
      UsherNoCapacity: () => dev.rest(soldOut),
      UsherCallsRefused: () => dev.rest({ namespace: 'No such' }),
      UsherConnectionsRefused: () => dev.rest(soldOut, {}, stranger),
    };
    for (const [alert, cause] of Object.entries(troubles))
      await until(alert, async () => (await cause(), (await active()).includes(alert)));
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
