// The chart's certificates in Pods: an upgrade from the last release, a renewal, and the commands in Helm's notes.
import { X509Certificate } from 'node:crypto';
import path from 'node:path';
import { describe, it } from 'vitest';
import { issue } from '../../dist/net/tls/issue.js';
import { findTool } from '../../scripts/tools.js';
import { releasedSource } from '../support/checkout.js';
import { CHART } from '../support/helm.js';
import { succeed, tempDir, USHER, writeFiles } from '../support/processes.js';
import {
  ALLOCATORS,
  apply,
  eventually,
  flags,
  helm,
  kubectl,
  list,
  readSecret,
  valuesFile,
} from './support/cluster.js';
import { installHeadless, lobbyNamespace } from './support/installed.js';
import { hostIn, seatsTaken, startMatchmaker } from './support/matchmakers.js';

const RELEASE = '7095244';
if (!flags.releasedTag) console.warn(`Upgrades from ${RELEASE}: NOT RUN, because --released-tag was not given`);

const WAYS = {
  'helm upgrade': (namespace, ...args) => helm('upgrade', '--install', 'usher', ...args, '-n', namespace),
  async 'helm template | kubectl apply'(namespace, ...args) {
    const rendered = writeFiles({ 'all.yaml': await helm('template', 'usher', ...args, '-n', namespace) });
    await kubectl('apply', '-f', rendered);
  },
};

const rolledOut = (namespace, name) =>
  kubectl('rollout', 'status', '-n', namespace, `deployment/usher-${name}`, '--timeout=6m');

async function expectNoFailedCall(test, namespace, matchmaker) {
  await matchmaker.makesMoreCalls();
  const { ok, errors, slowestMs } = await matchmaker.finish();
  console.log(`${test.task.name}: ${ok} calls succeeded, slowest ${slowestMs} ms`);
  test.expect([errors, await seatsTaken(namespace, 'typescript')]).toEqual([{}, ok]);
}

/** As on a Fleet's server that a new replica has written, and that an old one then serves. */
async function clearManagedFields(namespace) {
  const annotations = { 'kubectl.kubernetes.io/last-applied-configuration': null };
  const patch = JSON.stringify({ metadata: { annotations, managedFields: [{}] } });
  for (const { metadata } of await list(namespace, 'gameservers'))
    await kubectl('patch', '-n', namespace, 'gameserver', metadata.name, '--type=merge', '-p', patch);
}

describe.concurrent("the chart's certificates", () => {
  it.skipIf(!flags.releasedTag).for(Object.keys(WAYS))(`outlive %s from ${RELEASE}`, async (way, test) => {
    const namespace = await lobbyNamespace(`upgrade-${way.split(' ')[1]}`, test);
    await clearManagedFields(namespace);
    const deploy = (chart, tag, tls) => {
      const resources = { requests: { cpu: '40m', memory: '128Mi' } };
      const allocator = { replicas: 2, namespaces: [namespace], service: { clusterIP: 'None' }, resources, tls };
      const image = { repository: `${flags.registry}/usher`, tag };
      return WAYS[way](namespace, chart, '--values', valuesFile({ image, allocator }));
    };
    const secrets = () => Promise.all(['ca', 'client'].map((name) => readSecret(namespace, `usher-allocator-${name}`)));
    await deploy(path.join(await releasedSource(), 'charts/usher'), flags.releasedTag);
    await rolledOut(namespace, 'allocator');
    const before = await secrets();
    // Its own copy, as a client in another cluster has.
    await apply(namespace, { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'copy' }, stringData: before[1] });
    const matchmaker = await startMatchmaker(namespace, 'typescript', 'copy', flags.releasedTag);
    await matchmaker.makesMoreCalls();

    await deploy(CHART, flags.tag);
    for (const name of ['issuer', 'allocator']) await rolledOut(namespace, name);
    await deploy(CHART, flags.tag, { extraDNSNames: ['usher.example.com'] });
    await eventually('the added name', async () =>
      new X509Certificate((await readSecret(namespace, 'usher-allocator-tls'))['tls.crt']).checkHost(
        'usher.example.com',
      ),
    );
    await eventually('the old Pods to go', async () => (await list(namespace, 'pods', '-l', ALLOCATORS)).length === 2);
    test.expect(await secrets()).toEqual(before);
    await expectNoFailedCall(test, namespace, matchmaker);
  });

  it('are renewed under load, before they expire', async (test) => {
    const namespace = await lobbyNamespace('renewal', test);
    // Valid from five minutes ago, so they fall due after about 100 s, which leaves the kubelet 200 s.
    const days = 300 / 86_400;
    const expiresAt = Date.now() + 300_000;
    const ca = issue({ role: 'ca', commonName: 'short-lived CA', days });
    const short = hostIn(namespace).split('.');
    const names = [1, 2, 3, 5].map((count) => short.slice(0, count).join('.'));
    names.push(`usher-allocator.${namespace}.svc.clusterset.local`);
    const pairs = {
      ca,
      tls: issue({ role: 'server', commonName: 'server', names, days, issuer: ca }),
      client: issue({ role: 'client', commonName: 'matchmaker', days, issuer: ca }),
    };
    for (const [name, { cert, key }] of Object.entries(pairs)) {
      const stringData = { 'tls.crt': cert, 'tls.key': key, 'ca.crt': ca.cert };
      await apply(namespace, {
        apiVersion: 'v1',
        kind: 'Secret',
        metadata: { name: `usher-allocator-${name}` },
        stringData,
      });
    }
    await installHeadless(namespace, { replicas: 2 });
    const matchmaker = await startMatchmaker(namespace, 'typescript');
    test.expect((await readSecret(namespace, 'usher-allocator-tls'))['tls.crt']).toBe(pairs.tls.cert);
    // By then every connection has aged out, and been made again.
    await eventually('the first certificates to have expired', () => Date.now() > expiresAt + 45_000, 400);
    await expectNoFailedCall(test, namespace, matchmaker);
  });

  it('let a default install answer, with only the commands in its notes', async (test) => {
    const namespace = await lobbyNamespace('notes', test);
    const image = `image.repository=${flags.registry}/usher,image.tag=${flags.tag}`;
    const notes = await helm('install', 'usher', CHART, '-n', namespace, '--set', image);
    const commands = notes.split('\n').filter((line) => /^ {2}(?!gRPC|REST)\S/.test(line));
    const context = flags.context ? `--context ${flags.context}` : '';
    const script = [
      "set -e; trap 'kill $(jobs -p)' EXIT",
      `usher() { "${process.execPath}" "${USHER}" "$@"; }`,
      `shopt -s expand_aliases; alias kubectl='${findTool('kubectl')} ${context}'`,
      ...commands,
    ];
    const output = await succeed('bash', ['-c', script.join('\n')], { cwd: tempDir() });
    test.expect(output).toContain(`"namespace":"${namespace}"`);
    test.expect(output).toMatch(new RegExp(`^${namespace} `, 'm'));
    await helm('uninstall', 'usher', '-n', namespace);
  });
});
