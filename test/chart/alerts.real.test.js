// Each alert under promtool, on half an hour of samples: once where it must fire, and once where it must not.
import fs from 'node:fs';
import path from 'node:path';
import { describe, expect, it } from 'vitest';
import { parse } from 'yaml';
import { findTool } from '../../scripts/tools.js';
import { CHART, helmOn } from '../support/helm.js';
import { ROOT, run, writeFiles } from '../support/processes.js';

const RULES_FILE = path.join(CHART, 'files/alerts.yaml');
const { rules } = parse(fs.readFileSync(RULES_FILE, 'utf8')).groups[0];

// Each gives a sample a minute.
const at = (value) => `${value}x30`;
const rising = (perMinute) => `0+${perMinute}x30`;
const once = (minute) => `0x${minute - 1} 1x${30 - minute}`;

const calls = (fleet, code) => `calls_total{fleet="${fleet}",code="${code}"}`;
const BUSY_HUB = { [calls('hub', 'OK')]: rising(6000) };
const gauge = (name, bad, good) => ({ fires: [{ [name]: at(bad) }], quiet: [{ [name]: at(good) }] });
const counter = (name) => ({ fires: [{ [name]: rising(30) }], quiet: [{ [name]: at(7) }] });
const inSet = (problem) => gauge(`cluster_set_problems{problem="${problem}"}`, 1, 0);
const writes = (quick) => ({
  'write_duration_seconds_bucket{le="0.5"}': rising(quick),
  'write_duration_seconds_bucket{le="1"}': rising(100),
  'write_duration_seconds_bucket{le="+Inf"}': rising(100),
});
const reach = (name, ...ups) => Object.fromEntries(ups.map((up, pod) => [`${name}{pod="${pod}"}`, at(up)]));

const CASES = {
  UsherNoReadyReplica: { fires: [reach('ready', 0, 0), {}], quiet: [reach('ready', 0, 1)] },
  UsherAllocationApiUnserved: {
    fires: [{ allocation_api_served: '1x20 0x10' }],
    quiet: [{ allocation_api_served: at(0) }],
  },
  UsherWatchStale: gauge('watch_stale_seconds', 31, 5),
  UsherCallsFailing: {
    fires: [{ ...BUSY_HUB, [calls('', 'UNAVAILABLE')]: rising(200) }],
    quiet: [{ ...BUSY_HUB, [calls('', 'UNAVAILABLE')]: rising(20), [calls('hub', 'NO_CAPACITY')]: rising(900) }],
  },
  UsherFleetCallsFailing: {
    fires: [{ ...BUSY_HUB, [calls('arena', 'UNAVAILABLE')]: rising(2) }],
    quiet: [{ ...BUSY_HUB, [calls('hub', 'UNAVAILABLE')]: rising(2), [calls('arena', 'ABORTED')]: once(27) }],
  },
  UsherCallsRefused: {
    fires: [
      { [calls('arena', 'PERMISSION_DENIED')]: rising(1) },
      { ...BUSY_HUB, [calls('', 'INVALID_ARGUMENT')]: rising(1) },
      { ...BUSY_HUB, [calls('', 'UNAUTHENTICATED')]: rising(1) },
    ],
    quiet: [
      { [calls('', 'INVALID_ARGUMENT')]: once(22) },
      { ...BUSY_HUB, [calls('hub', 'PERMISSION_DENIED')]: rising(1) },
    ],
  },
  UsherConnectionsRefused: {
    fires: [
      { ...BUSY_HUB, 'refused_connections_total{reason="certificate"}': rising(1) },
      { [calls('hub', 'OK')]: at(50), 'refused_connections_total{reason="other"}': rising(5) },
    ],
    quiet: [
      { ...BUSY_HUB, 'refused_connections_total{reason="other"}': rising(5) },
      { 'refused_connections_total{reason="certificate"}': once(22) },
    ],
  },
  UsherOverloaded: counter('shed_calls_total'),
  UsherNoCapacity: {
    fires: [
      { ...BUSY_HUB, [calls('arena', 'NO_CAPACITY')]: rising(2) },
      { ...BUSY_HUB, [calls('', 'NO_CAPACITY')]: rising(2) },
    ],
    quiet: [{ ...BUSY_HUB, [calls('hub', 'NO_CAPACITY')]: rising(2), [calls('arena', 'NO_CAPACITY')]: once(27) }],
  },
  UsherGrantsLapsing: {
    fires: [{ 'lapses_total{outcome="shutdown"}': rising(3), pending_grants_total: rising(10) }],
    quiet: [
      {
        'lapses_total{outcome="partial"}': rising(9),
        'lapses_total{outcome="shutdown"}': rising(1),
        pending_grants_total: rising(10),
      },
    ],
  },
  UsherWritesSlow: { fires: [writes(80)], quiet: [writes(95)] },
  UsherGiveBackFailing: {
    fires: [{ give_backs_pending: at(1) }, { 'give_backs_total{outcome="failed"}': once(22) }],
    quiet: [{ give_backs_pending: '0x27 4x3', 'give_backs_total{outcome="shutdown"}': rising(1) }],
  },
  UsherBadAnnotation: gauge('badly_annotated_servers', 1, 0),
  UsherBuildNeverCounts: gauge('never_counting_servers', 3, 2),
  UsherLacksRight: {
    fires: [{ 'forbidden_requests_total{resource="gameservers"}': rising(1) }],
    quiet: [{ 'forbidden_requests_total{resource="nodes"}': rising(1) }],
  },
  UsherLedgerLost: counter('lost_ledgers_total'),
  UsherStoreRestored: counter('store_restores_total'),
  UsherCertificateExpiring: gauge('certificate_expiry_timestamp_seconds', 20 * 86_400, 22 * 86_400),
  UsherBadReload: counter('reload_failures_total'),
  UsherCannotSizeFleet: {
    fires: [{ 'autoscaler_calls_total{code="INVALID_ARGUMENT"}': rising(2) }],
    quiet: [{ 'autoscaler_calls_total{code="OK"}': rising(2), 'autoscaler_calls_total{code="UNAVAILABLE"}': once(27) }],
  },
  UsherFleetAtMaximum: {
    fires: [{ fleet_size_wanted: at(9), fleet_size_maximum: at(8) }],
    quiet: [{ fleet_size_wanted: at(8), fleet_size_maximum: at(8) }],
  },
  UsherFleetNotSized: gauge('fleet_missed_syncs', 4, 3),
  UsherReplicaUnheard: {
    fires: [{ 'shrinking_held{reason="unheard"}': at(1) }],
    quiet: [{ 'shrinking_held{reason="unheard"}': once(25), 'shrinking_held{reason="new"}': at(1) }],
  },
  UsherPeerDown: { fires: [reach('peer_up', 0, 0)], quiet: [reach('peer_up', 0, 1)] },
  UsherClusterUnreachable: { fires: [reach('cluster_set_up', 0, 0)], quiet: [reach('cluster_set_up', 0, 1)] },
  UsherClusterSetNoCertificate: inSet('no_certificate'),
  UsherClusterSetUnresolved: inSet('unresolved'),
  UsherClusterSetSilentAddress: inSet('silent_address'),
  UsherClusterSetRefused: inSet('refused'),
  UsherClusterSetOutside: inSet('outside'),
  UsherClusterSetOneSided: inSet('one_sided'),
  UsherClusterSetSameName: inSet('same_name'),
};

const seriesOf = (samples, scope) =>
  Object.entries(samples).map(([name, values]) => ({
    series: `usher_${name.includes('{') ? name.replace('{', `{${scope},`) : `${name}{${scope}}`}`,
    values,
  }));

/** Each test has samples, and a query with the value that it must have after them. */
async function promtool(ruleFiles, tests, scope = 'job="usher"') {
  const file = {
    rule_files: ruleFiles,
    tests: tests.map(({ name, samples, expr, value }) => ({
      name,
      interval: '1m',
      input_series: seriesOf(samples, scope),
      promql_expr_test: [
        { expr: `sum(${expr}) or vector(0)`, eval_time: '30m', exp_samples: [{ labels: '{}', value }] },
      ],
    })),
  };
  const { stdout, stderr } = await run(findTool('promtool'), [
    'test',
    'rules',
    `${writeFiles({ tests: JSON.stringify(file) })}/tests`,
  ]);
  return (stdout + stderr).trim();
}

const testsOf = (cases) =>
  Object.entries(cases).flatMap(([alert, { fires, quiet }]) =>
    [...fires, ...quiet].map((samples, index) => ({
      name: `${alert} ${index}`,
      samples,
      expr: `ALERTS{alertname="${alert}",alertstate="firing"}`,
      value: Number(index < fires.length),
    })),
  );

describe('the alerts', () => {
  it('fire and stay quiet as they should, in a plain Prometheus', async () => {
    expect(Object.keys(CASES)).toEqual(rules.map(({ alert }) => alert));
    expect(await promtool([RULES_FILE], testsOf(CASES))).toMatch(/SUCCESS$/);
  });

  it('see only their own release under the chart, and link to its docs', async () => {
    const objects = await helmOn().objects({
      monitoring: { alerts: { enabled: true, docsUrl: 'https://example.com/docs/' } },
    });
    const { spec } = objects.find(({ kind }) => kind === 'PrometheusRule');
    const files = [`${writeFiles({ rules: JSON.stringify(spec) })}/rules`];
    const { fires } = CASES.UsherNoCapacity;
    const [own, other] = ['usher', 'other'].map(
      (namespace) => `job="usher-allocator-metrics",namespace="${namespace}"`,
    );
    expect(await promtool(files, testsOf({ UsherNoCapacity: { fires, quiet: [] } }), own)).toMatch(/SUCCESS$/);
    expect(await promtool(files, testsOf({ UsherNoCapacity: { fires: [], quiet: fires } }), other)).toMatch(/SUCCESS$/);
    expect(spec.groups[0].rules[0].annotations.runbook_url).toBe(
      'https://example.com/docs/alerts.md#ushernoreadyreplica',
    );
  });

  it('each link to a section of their own', () => {
    const headings = fs.readFileSync(path.join(ROOT, 'docs/alerts.md'), 'utf8').match(/(?<=^### )\w+$/gm);
    expect(rules.map(({ annotations }) => annotations.runbook_url).sort()).toEqual(
      headings.map((name) => `docs/alerts.md#${name.toLowerCase()}`).sort(),
    );
  });
});

it('the dashboard says how many more servers were needed', async () => {
  const { panels } = JSON.parse(fs.readFileSync(path.join(CHART, 'files/dashboard.json'), 'utf8'));
  const [{ expr: query }] = panels.find(({ title }) => title.startsWith('How many more')).targets;
  const night = (served, refused) => ({
    'gameservers{fleet="arena",state="Allocated"}': at(40),
    [calls('arena', 'OK')]: rising(served),
    [calls('arena', 'NO_CAPACITY')]: rising(refused),
  });
  const tests = [
    ['one call refused for four served', night(8, 2), 10],
    ['nothing served, and each refused call a server', night(0, 2), 30],
    ['none refused', night(8, 0), 0],
    [
      'a Fleet that Usher sizes, whose callers retry',
      { ...night(8, 500), 'fleet_waiting_servers{fleet="arena"}': '0x20 7 0x9' },
      7,
    ],
  ].map(([name, samples, value]) => ({
    name,
    samples,
    value,
    expr: query.replaceAll('$job', 'usher').replaceAll('$__range', '12m'),
  }));
  expect(await promtool([], tests)).toMatch(/SUCCESS$/);
});
