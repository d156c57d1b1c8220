// How a replica starts and stops, and what it says when its Pod is wrongly set up.
import { describe, expect, it, onTestFinished } from 'vitest';
import { issue } from '../../dist/net/tls/issue.js';
import { faultyLink } from '../support/network.js';
import { freePort, until } from '../support/processes.js';
import { startUsher } from '../support/replica.js';
import { useControlPlane, useOwnControlPlane } from '../support/scene.js';

const SECOND_IN_DAYS = 1 / 86_400;

describe('a replica', () => {
  const stage = useControlPlane();

  it('cuts off calls that are still under way when it must stop, and gives back their servers', async () => {
    const [{ request, namespace }, warm] = [await stage.fleet(1), await stage.fleet(1)];
    const link = await faultyLink(stage.cluster.port);
    const env = { REQUEST_TIMEOUT: '1h', MAX_CONNECTION_AGE_GRACE: '1h' };
    const replica = await stage.replica({ apiPort: link.port, env });
    const neverFinished = replica.rest('{', { 'content-length': 100 });
    await replica.grpc(warm.request);
    const state = async () => (await stage.cluster.server(namespace, 'gs-0')).status.state;
    // The write needs a pooled connection, because a new handshake would be held up too.
    await until(
      'the Event',
      async () => (await stage.cluster.must('GET', `/api/v1/namespaces/${warm.namespace}/events`)).items.length,
    );

    link.holdReplies();
    const call = replica.grpc(request);
    await until('the write', async () => (await state()) === 'Allocated');
    const exited = replica.stop('SIGTERM');
    expect([(await neverFinished).status, (await call).response]).toEqual([0, undefined]);
    link.resume();
    expect([await exited, await state()]).toEqual([0, 'Shutdown']);
    expect(replica.logs().at(-1)).toMatchObject({ message: 'stopped', unsettled: 0 });
  });

  it('does not wait for clients to leave if it was never ready', async () => {
    const env = { READINESS_SHUTDOWN_DURATION: '1h' };
    const replica = await stage.replica({ env, apiPort: await freePort(), readyPath: '/live' });
    replica.child.kill('SIGTERM');
    await expect.poll(() => replica.child.exitCode, { timeout: 20_000 }).toBe(0);
  });

  it.each([
    ['had expired before it started', -60],
    ['expires while it runs', 4],
  ])('is not ready, and says once that its certificate %s', async (_when, seconds) => {
    const { pki } = stage.cluster;
    const server = issue({ role: 'server', commonName: 'server', days: seconds * SECOND_IN_DAYS, issuer: pki.ca });
    const replica = await stage.replica({ pki: { ...pki, server }, readyPath: '/live' });
    const errors = () => replica.logs().filter(({ severity }) => severity === 'error');
    await until('the line', () => errors().length > 0, 10);
    expect(await replica.probe('/ready')).toMatchObject({ status: 503, text: 'the server certificate has expired\n' });
    await replica.stop('SIGTERM');
    expect(errors()).toMatchObject([{ message: 'the server certificate has expired', file: 'tls.crt' }]);
  });

  it('warns of a certificate that expires within three weeks', async () => {
    const { pki } = stage.cluster;
    const server = issue({ role: 'server', commonName: 'server', days: 20, issuer: pki.ca });
    const replica = await stage.replica({ pki: { ...pki, server } });
    expect(replica.logs().filter(({ role }) => role)).toMatchObject([
      { severity: 'warning', message: 'the server certificate expires soon' },
    ]);
  });
});

describe('without the CRD', () => {
  const stage = useOwnControlPlane([]);
  const ADVICE = /CRD gameservers\.agones\.dev is not installed.*crds\.install=true/;

  it('the allocator names it, and the value that installs it', async () => {
    const replica = await stage.replica({ readyPath: '/live' });
    await expect.poll(async () => (await replica.probe('/ready')).text, { timeout: 10_000 }).toMatch(ADVICE);
    await expect.poll(replica.child.output).toMatch(ADVICE);
  });

  it('so does the agent, which stops on SIGTERM while it waits', async () => {
    const env = { ...stage.cluster.podEnvironment(stage.cluster.adminToken), NODE_NAME: 'a' };
    const agent = await startUsher(['agent'], env, { readyPath: '/live' });
    onTestFinished(() => agent.stop());
    await expect.poll(async () => (await agent.probe('/ready')).text, { timeout: 10_000 }).toMatch(ADVICE);
    expect(await agent.stop('SIGTERM')).toBe(0);
  });
});
