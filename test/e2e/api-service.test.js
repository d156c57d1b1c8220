// The APIService for GameServerAllocation, between the real Agones and Usher.
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { CHART } from '../support/helm.js';
import { succeed } from '../support/processes.js';
import { buildClientset, canBuildClientset, startClientset, tallyOf } from './support/agones-source.js';
import {
  ALLOCATORS,
  createNamespace,
  eventually,
  flags,
  get,
  helm,
  helmWith,
  installUsher,
  kubectl,
  readyPods,
  removeNamespace,
  valuesFile,
} from './support/cluster.js';
import { runStep, stepsUnder } from './support/documented.js';
import { runExamples } from './support/examples.js';
import { AGONES_NAMESPACE } from './support/games.js';
import { checkInstall } from './support/installed.js';
import { addLobbies, seatsTaken } from './support/matchmakers.js';

const NAME = 'v1.allocation.agones.dev';
const SWITCH = 'allocator.apiService.enabled';
const REPLICAS = 3;

const seatIn = (namespace) => ({
  metadata: { namespace },
  spec: {
    selectors: [{ gameServerState: 'Allocated' }, {}],
    counters: { go: { action: 'Increment', amount: 1 } },
  },
});
const holder = () => kubectl('get', 'apiservice', NAME, '--ignore-not-found', '--output=jsonpath={.spec.service.name}');
const caBundle = async () => (await get('apiservice', NAME)).spec.caBundle;
const rolledOut = (namespace, name) =>
  kubectl('rollout', 'status', '-n', namespace, `deployment/${name}`, '--timeout=5m');
const upgradeUsher = (tool, namespace, value) =>
  helmWith(tool, 'upgrade', 'usher', CHART, '-n', namespace, '--reuse-values', '--set', value);

async function upgradeAgones(tool, ...options) {
  await helmWith(tool, 'upgrade', 'agones', flags.agonesChart, '-n', AGONES_NAMESPACE, ...options);
  await rolledOut(AGONES_NAMESPACE, 'agones-extensions');
}

/** Resolves once the old ones are gone. */
async function replacePods(tool, namespace, count) {
  const old = (await readyPods(namespace, ALLOCATORS, count)).map(({ metadata }) => `pod/${metadata.name}`);
  await upgradeUsher(tool, namespace, 'allocator.annotations.rolled=once');
  await kubectl('wait', '-n', namespace, '--for=delete', ...old, '--timeout=5m');
}

/** Kubernetes finishes this only while every APIService answers. */
async function deletesANamespace(name) {
  await createNamespace(name);
  await kubectl('delete', 'namespace', name, '--timeout=90s');
}

async function grantsByUsher(namespace) {
  let sum = 0;
  for (const { metadata } of await readyPods(namespace, ALLOCATORS, REPLICAS)) {
    const page = await kubectl(
      'get',
      '--raw',
      `/api/v1/namespaces/${namespace}/pods/${metadata.name}:8080/proxy/metrics`,
    );
    for (const [, count] of page.matchAll(/^usher_calls_total\{(?=.*api="kubernetes")(?=.*code="OK").*\} (\d+)$/gm))
      sum += Number(count);
  }
  return sum;
}

async function expectNoFailedCall(clientset, what, action) {
  const before = clientset.calls().length;
  await action();
  await clientset.makesMoreCalls();
  const tally = tallyOf(clientset.calls().slice(before));
  console.log(`${what}: ${JSON.stringify(tally)}`);
  expect([Object.keys(tally.results), tally.repeated]).toEqual([['Allocated'], 0]);
}

if (!canBuildClientset) console.warn('Skipped: the APIService. It needs go, and --agones-chart within a checkout.');

describe.runIf(canBuildClientset)('the APIService', () => {
  let program, agonesValues;
  /** An ordinary upgrade to the values of the install, with a new certificate. */
  const resetAgones = async (tool, ...options) => upgradeAgones(tool, '--values', agonesValues, ...options);
  const available = () => kubectl('wait', 'apiservice', NAME, '--for=condition=Available', '--timeout=2m');
  beforeAll(async () => {
    program = await buildClientset();
    agonesValues = valuesFile(JSON.parse(await helm('get', 'values', 'agones', '-n', AGONES_NAMESPACE, '-o', 'json')));
  });

  // Each test goes on from the one before.
  describe.each(['helm', 'helm3'])('with %s, and a Go clientset that calls throughout', (tool) => {
    const namespace = `usher-e2e-api-${tool}`;
    const variables = {
      USHER_NS: namespace,
      USHER_CHART: CHART,
      AGONES_NS: AGONES_NAMESPACE,
      AGONES_CHART: flags.agonesChart,
    };
    let clientset;

    const withNoFailedCall = (what, action) => expectNoFailedCall(clientset, `${tool}, ${what}`, action);
    async function follow(heading) {
      const steps = stepsUnder('migrating.md', heading);
      expect(steps).toHaveLength(3);
      for (const step of steps) await runStep(step, tool, variables);
    }
    /** Of the next 100 calls or so. Those in flight at either end may be counted on one side only. */
    async function shareOfUsher() {
      const [grants, calls] = [await grantsByUsher(namespace), clientset.calls().length];
      await clientset.makesMoreCalls(100);
      const [moreGrants, moreCalls] = [(await grantsByUsher(namespace)) - grants, clientset.calls().length - calls];
      console.log(`${tool}: Usher counted ${moreGrants} grants while the clientset made ${moreCalls} calls`);
      return moreGrants / moreCalls;
    }

    beforeAll(async () => {
      await createNamespace(namespace, { isRestricted: true });
      // Agones hides a server while it writes to it, and says UnAllocated if calls in flight have hidden them all.
      await addLobbies(namespace, 150);
      // Agones offers only servers that it has seen change.
      await kubectl('label', '-n', namespace, 'gameservers', '--all', 'seen=true');
      const allocator = {
        replicas: REPLICAS,
        namespaces: [namespace],
        service: { serviceType: 'ClusterIP' },
      };
      await installUsher(namespace, { allocator }, tool);
      await readyPods(namespace, ALLOCATORS, REPLICAS);
      await available();
      clientset = startClientset(program, seatIn(namespace));
    });
    afterAll(async () => {
      await clientset?.finish();
      await removeNamespace(namespace);
    });

    it('stays with Agones until someone consents', async () => {
      await withNoFailedCall('on Agones', async () => {
        await expect(upgradeUsher(tool, namespace, `${SWITCH}=true`)).rejects.toThrow(
          `leads to ${AGONES_NAMESPACE}/agones-controller-service`,
        );
        expect(await shareOfUsher()).toBe(0);
      });
    });

    it('goes to Usher by the documented steps', async () => {
      await withNoFailedCall('the hand-over', () => follow('The hand-over'));
      expect(await shareOfUsher()).toBeGreaterThan(0.9);
      expect(await checkInstall(namespace)).toEqual({
        passed: expect.arrayContaining(['api-service', 'dry-runs']),
        errors: [],
      });
    });

    it("lasts through a rollout of Usher's Pods", async () => {
      await withNoFailedCall('a rollout', () => replacePods(tool, namespace, REPLICAS));
    });

    it('lasts through upgrades of Agones, and lets a namespace be deleted', async () => {
      await withNoFailedCall('upgrades of Agones', async () => {
        await expect(resetAgones(tool)).rejects.toThrow('cannot be imported');
        await upgradeAgones(tool, '--reuse-values');
        await deletesANamespace(`${namespace}-brief`);
      });
      expect(await holder()).toBe('usher-control-plane');
    });

    it('goes back to Agones by the documented steps', async () => {
      await withNoFailedCall('the way back', async () => {
        await follow('The way back');
        await rolledOut(namespace, 'usher-allocator');
      });
      expect([await holder(), await shareOfUsher()]).toEqual(['agones-controller-service', 0]);
    });

    it('has given every call one seat', async () => {
      const calls = await clientset.finish();
      const [tally, seats] = [tallyOf(calls), await seatsTaken(namespace, 'go')];
      console.log(`${tool}, in all: ${JSON.stringify({ ...tally, seats })}`);
      expect([tally.results, tally.repeated, seats]).toEqual([{ Allocated: calls.length }, 0, calls.length]);
    });

    it("is Agones' own again, so that it follows a new certificate", async () => {
      const before = await caBundle();
      clientset = startClientset(program, seatIn(namespace));
      await resetAgones(tool);
      await eventually('calls to succeed', () => clientset.calls().at(-1)?.result === 'Allocated');
      console.log(
        `${tool}, an ordinary upgrade while Agones answers: ${JSON.stringify(tallyOf(await clientset.finish()))}`,
      );
      expect(await caBundle()).not.toBe(before);
    });
  });

  // On the local node, these tests share the node's own network namespace with the API server.
  describe.skipIf(flags.context)('where a firewall hangs up on the way to every Pod', () => {
    const namespace = 'usher-e2e-api-firewall';
    const rule = 'OUTPUT -p tcp -d 10.244.0.0/16 --dport 8444 --tcp-flags PSH PSH -j REJECT --reject-with tcp-reset';
    const firewall = (verb) => succeed('iptables', [verb, ...rule.split(' ')]);
    const consent = () =>
      kubectl('annotate', 'apiservice', NAME, `usher.dev/hand-over-to=${namespace}/usher-control-plane`);
    beforeAll(async () => {
      await createNamespace(namespace);
      await addLobbies(namespace);
      await kubectl('label', '-n', namespace, 'gameservers', '--all', 'seen=true');
      await firewall('--insert');
    });
    afterAll(async () => {
      await firewall('--delete');
      const variables = { AGONES_NS: AGONES_NAMESPACE };
      await runStep(stepsUnder('migrating.md', 'The way back')[0], 'helm', variables);
      await removeNamespace(namespace);
    });

    it('is put back', async () => {
      const clientset = startClientset(program, seatIn(namespace));
      await consent();
      await installUsher(namespace, { allocator: { replicas: 1, apiService: { enabled: true } } });
      await eventually(
        'the way back',
        async () => (await get('apiservice', NAME)).metadata.annotations['usher.dev/hand-over-failed'],
      );
      await clientset.makesMoreCalls();
      const calls = await clientset.finish();
      console.log(await kubectl('logs', '-n', namespace, 'deployment/usher-issuer'));
      console.log(`a hand-over that was put back: ${JSON.stringify(tallyOf(calls))}`);
      expect([await holder(), tallyOf(calls.slice(-20)).results]).toEqual([
        'agones-controller-service',
        { Allocated: 20 },
      ]);
    });

    it('goes to Pods with hostNetwork', async () => {
      const clientset = startClientset(program, seatIn(namespace));
      await expectNoFailedCall(clientset, 'a hand-over with hostNetwork', async () => {
        const values = ['--reuse-values', '--set=allocator.hostNetwork=true'];
        await consent();
        await helm('upgrade', 'usher', CHART, '-n', namespace, ...values);
        await rolledOut(namespace, 'usher-issuer');
      }).finally(clientset.finish);
      expect(await holder()).toBe('usher-control-plane');
    });
  });

  // These go on from each other too. With one replica, the order among a selector's matches is exact.
  describe('with one replica and no other TLS, where Agones has given it up', () => {
    const [namespace, examples] = ['usher-e2e-api-alone', 'usher-e2e-examples'];
    const gone = () => expect.poll(holder, { timeout: 30_000, interval: 500 }).toBe('');
    let onAgones;

    async function answers(what, action = () => {}) {
      await eventually('the APIService', holder);
      await available();
      await rolledOut(namespace, 'usher-issuer');
      const clientset = startClientset(program, seatIn(namespace));
      await expectNoFailedCall(clientset, what, action).finally(clientset.finish);
    }

    beforeAll(async () => {
      await createNamespace(namespace, { isRestricted: true });
      await createNamespace(examples);
      await addLobbies(namespace);
      onAgones = await runExamples(examples);
      await resetAgones('helm', '--set', 'agones.registerApiService=false');
    });
    afterAll(async () => {
      for (const each of [namespace, examples]) await removeNamespace(each);
      await resetAgones('helm');
      await available();
    });

    it('is made only once the API server can reach Usher', async () => {
      // On the local node, this test shares the node's own network namespace with the API server.
      const firewall = (verb) => succeed('iptables', [verb, 'OUTPUT', '-p', 'tcp', '--dport', '8444', '-j', 'DROP']);
      const log = () => kubectl('logs', '-n', namespace, 'deployment/usher-issuer');
      const hasSaidWhy = async () => (await log().catch(() => '')).includes('until the API server can reach');
      if (!flags.context) await firewall('--insert');
      try {
        await installUsher(namespace, { allocator: { replicas: 1, disableTLS: true, apiService: { enabled: true } } });
        if (!flags.context) {
          await eventually('the issuer to say why', hasSaidWhy);
          expect(await holder()).toBe('');
        }
      } finally {
        if (!flags.context) await firewall('--delete');
      }
      await answers('a first install');
    });

    it("gives each of Agones' examples the result that Agones gave", async () => {
      const outcomes = Object.values(onAgones).map((each) => [each.withNoServer.state, each.status.gameServerName]);
      expect(outcomes).toEqual(Array(5).fill(['UnAllocated', 'wanted']));
      expect(await holder()).toBe('usher-control-plane');
      expect(await runExamples(examples)).toEqual(onAgones);
    });

    it('follows a new CA, before and after the Pod has its new certificate', async () => {
      const before = await caBundle();
      await answers('a new CA', async () => {
        await kubectl('delete', '-n', namespace, 'secret', 'usher-control-plane-ca', 'usher-control-plane-tls');
        await eventually('a new caBundle', async () => (await caBundle()) !== before);
        await replacePods('helm', namespace, 1);
      });
    });

    it('goes with the switch, and comes back with it', async () => {
      await expect(upgradeUsher('helm', namespace, `${SWITCH}=false`)).rejects.toThrow('would delete the APIService');
      await upgradeUsher('helm', namespace, `${SWITCH}=false,remove={apiService}`);
      await gone();
      await upgradeUsher('helm', namespace, `${SWITCH}=true`);
      await answers('switched on again');
    });

    it('goes with the release, so that namespaces can still be deleted', async () => {
      await helm('uninstall', 'usher', '-n', namespace);
      await gone();
      await deletesANamespace(`${namespace}-brief`);
    });
  });
});
