import { describe, it } from 'vitest';
import { UsherClient } from '#client';
import { sumMetric } from '../support/http.js';
import { createPki, tlsFiles } from '../support/pki.js';
import { settle } from '../support/replica.js';
import {
  ALLOCATORS,
  apply,
  containersOf,
  eventually,
  get,
  installUsher,
  kubectl,
  list,
  portForward,
  restartsOf,
} from './support/cluster.js';
import { installHeadless, lobbyNamespace } from './support/installed.js';
import { hostIn, seatsTaken, startMatchmaker } from './support/matchmakers.js';

const secret = (name, stringData) => ({ apiVersion: 'v1', kind: 'Secret', metadata: { name }, stringData });

describe.concurrent('the chart, in Pods under the restricted security level', () => {
  it('serves a matchmaker Pod from every replica, by the name in its notes', async (test) => {
    const namespace = await lobbyNamespace('install', test);
    const { notes, pods } = await installHeadless(namespace);
    test.expect(notes).toContain(`${hostIn(namespace)}:8443`);
    const matchmaker = await startMatchmaker(namespace, 'typescript');

    for (const { metadata } of pods) {
      // By the annotations that a Prometheus set up for Agones goes by.
      const { 'prometheus.io/port': port, 'prometheus.io/path': path } = metadata.annotations;
      const page = () =>
        kubectl('get', '--raw', `/api/v1/namespaces/${namespace}/pods/${metadata.name}:${port}/proxy${path}`);
      await eventually(
        `grants by ${metadata.name}`,
        async () => sumMetric(await page(), 'usher_calls_total', '"OK"') >= 5,
      );
    }
    const { ok, errors } = await matchmaker.finish();
    test.expect([errors, await seatsTaken(namespace, 'typescript')]).toEqual([{}, ok]);
  });

  it('starts under a low CPU limit, and heeds SIGTERM while it is still starting', async (test) => {
    const namespace = await lobbyNamespace('slow-start', test);
    const allocator = { replicas: 2, resources: { limits: { cpu: '50m' } }, service: { serviceType: 'ClusterIP' } };
    await installUsher(namespace, { allocator });
    const [doomed, kept] = await eventually('two running containers', async () => {
      const pods = await list(namespace, 'pods', '-l', ALLOCATORS);
      const runningFor = (pod) => Date.now() - Date.parse(containersOf(pod)[0]?.state.running?.startedAt);
      // Node itself takes a few seconds here, before any of Usher runs.
      return (
        pods.length === 2 && pods.every((pod) => runningFor(pod) > 6000) && pods.map(({ metadata }) => metadata.name)
      );
    });

    // The finalizer keeps the Pod's last status.
    const setFinalizers = (finalizers) =>
      kubectl(
        'patch',
        '-n',
        namespace,
        'pod',
        doomed,
        '--type=merge',
        '-p',
        JSON.stringify({ metadata: { finalizers } }),
      );
    await setFinalizers(['usher.dev/e2e']);
    test.onTestFinished(() => setFinalizers(null));
    test.expect(containersOf(await get('-n', namespace, 'pod', doomed))[0].started).toBe(false);
    await kubectl('delete', '-n', namespace, 'pod', doomed, '--wait=false');
    const ended = await eventually(
      'its end',
      async () => containersOf(await get('-n', namespace, 'pod', doomed))[0].state.terminated,
    );
    test.expect(ended.exitCode).toBe(0);

    await kubectl('wait', '-n', namespace, `pod/${kept}`, '--for=condition=Ready', '--timeout=3m');
    test.expect(restartsOf([await get('-n', namespace, 'pod', kept)])).toBe(0);
  });

  it('follows its Secrets to a new CA under load, with no failed call and no restart', async (test) => {
    const namespace = await lobbyNamespace('rotation', test);
    const [old, fresh] = [createPki([hostIn(namespace)]), createPki([hostIn(namespace)])];
    const secretsFor = (issuer, trusted) => {
      const ca = trusted.map((pki) => pki.ca.cert).join('');
      return {
        server: tlsFiles(issuer.server),
        'client-ca': { 'ca.crt': ca },
        client: tlsFiles({ ...issuer.client, ca }),
      };
    };
    const store = (secrets) => apply(namespace, ...Object.entries(secrets).map((each) => secret(...each)));
    await store(secretsFor(old, [old]));
    const tls = { existingSecret: 'server', existingClientCASecret: 'client-ca' };
    const pods = (await installHeadless(namespace, { replicas: 2, tls })).pods.map(({ metadata }) => metadata.name);
    const matchmaker = await startMatchmaker(namespace, 'typescript', 'client');

    const shows = (pod, file, text) =>
      eventually(
        `${file} in ${pod}`,
        async () => (await kubectl('exec', '-n', namespace, pod, '--', 'cat', file)) === text,
      );
    const steps = [secretsFor(old, [old, fresh]), secretsFor(fresh, [old, fresh]), secretsFor(fresh, [fresh])];
    for (const [step, secrets] of steps.entries()) {
      await store(secrets);
      // Any change to a Pod makes the kubelet renew its volumes now, and not in a minute.
      await kubectl('annotate', '--overwrite', '-n', namespace, 'pods', '--all', `step=${step}`);
      for (const file of ['ca.crt', 'tls.crt']) await shows(matchmaker.pod, `/tls/${file}`, secrets.client[file]);
      for (const pod of pods) {
        await shows(pod, '/home/allocator/tls/tls.crt', secrets.server['tls.crt']);
        await shows(pod, '/home/allocator/client-ca/ca.crt', secrets['client-ca']['ca.crt']);
      }
      await matchmaker.makesMoreCalls(12);
    }
    const { ok, errors } = await matchmaker.finish();
    test.expect([errors, await seatsTaken(namespace, 'typescript')]).toEqual([{}, ok]);
    test.expect(restartsOf(await list(namespace, 'pods'))).toBe(0);

    const answerTo = async ({ client: { cert, key } }) => {
      const address = await portForward(namespace, `pod/${pods[0]}`, 8443);
      const client = new UsherClient({ address, tls: { ca: fresh.ca.cert, cert, key }, waitForReady: false });
      return (await settle(client.capacity().finally(() => client.close()))).code ?? 'OK';
    };
    test.expect([await answerTo(fresh), await answerTo(old)]).toEqual(['OK', 'UNAVAILABLE']);
  });
});
