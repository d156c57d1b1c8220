// Where kubectl is installed, it is held to the same results.
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import path from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import { ApiClient } from '../../dist/store/kubernetes/client/api-client.js';
import { locateCluster } from '../../dist/store/kubernetes/client/locate-cluster.js';
import { forwardPort } from '../../dist/store/kubernetes/client/port-forward.js';
import { findTool } from '../../scripts/tools.js';
import { createPki } from '../support/pki.js';
import { base64 } from '../support/policies.js';
import { freePort, inTurn, launch, run, tempDir, until, USHER, writeFiles } from '../support/processes.js';
import { startUsher, usher } from '../support/replica.js';
import { standInApi, standInProxy } from '../support/stand-in-api.js';

const V1 = 'client.authentication.k8s.io/v1';
const pki = createPki();
const KUBECTL = findTool('kubectl');

/** Prints the file `reply`, with the number of its run in place of RUN, and notes what it was given. */
const PLUGIN = `#!/bin/sh
cd "$(dirname "$0")"
printf '{"args":"%s","realm":"%s","info":%s}\\n' "$*" "$REALM" "$(printenv KUBERNETES_EXEC_INFO || echo null)" >> runs
echo 'Enter the code SAMPLE' >&2
sed "s/RUN/$(grep -c args runs)/" reply
`;
const exec = (more) => ({ exec: { apiVersion: V1, command: './plugin', interactiveMode: 'Never', ...more } });
const issuing = (status, apiVersion = V1) => JSON.stringify({ kind: 'ExecCredential', apiVersion, status });
const bearer = (token) => ({ authorization: [`Bearer ${token}`] });

async function setUp({ user, cluster, reply = issuing({ token: 'run-RUN' }), isPlain, prefix = '', podPort }) {
  const api = await standInApi({ tls: isPlain ? undefined : pki.server, podPort });
  const config = {
    'current-context': 'trial',
    contexts: [{ name: 'trial', context: { cluster: 'trial', user: 'trial' } }],
    clusters: [{ name: 'trial', cluster: { server: api.url + prefix, 'certificate-authority': 'ca', ...cluster } }],
    users: [{ name: 'trial', user }],
  };
  const { cert, key } = pki.client;
  const files = { config: JSON.stringify(config), ca: pki.ca.cert, cert, key, plugin: PLUGIN, runs: '' };
  const dir = writeFiles({ ...files, ...(reply && { reply }) });
  fs.chmodSync(path.join(dir, 'plugin'), 0o755);
  const env = { PATH: process.env.PATH, HOME: tempDir(), KUBECONFIG: path.join(dir, 'config') };
  return {
    api,
    dir,
    env,
    runs: () =>
      fs
        .readFileSync(`${dir}/runs`, 'utf8')
        .split('\n')
        .filter(Boolean)
        .map((line) => JSON.parse(line)),
    kubectl: () => run(KUBECTL, ['api-versions'], { env }),
    async connect() {
      const connection = await locateCluster({ kubeconfig: env.KUBECONFIG });
      const client = new ApiClient(connection, 'test');
      onTestFinished(() => client.close());
      return { connection, client, get: () => client.request({ method: 'GET', path: '/api', timeoutMs: 30_000 }) };
    },
  };
}

async function echoThrough(connection) {
  const tunnel = await forwardPort(connection, 'test', { namespace: 'usher', name: 'allocator', port: 8443 });
  const socket = net.connect(tunnel.address.split(':')[1], '127.0.0.1');
  socket.write('hello');
  const [echo] = await Promise.race([once(socket, 'data'), once(socket, 'close')]).catch(() => []);
  tunnel.close();
  return tunnel.failure ?? String(echo);
}

const GROUPS = { token: 'sample', as: 'on-call', 'as-groups': ['viewers', 'games'] };
const AS_GROUPS = { 'impersonate-user': ['on-call'], 'impersonate-group': ['viewers', 'games'] };
const SENDERS = {
  'every part of an impersonation': [
    { user: { ...GROUPS, as: 'zoë', 'as-uid': '7', 'as-user-extra': { 'example.com/why%': ['a, b', 'c'] } } },
    {
      ...bearer('sample'),
      ...AS_GROUPS,
      'impersonate-user': ['zoë'],
      'impersonate-uid': ['7'],
      'impersonate-extra-example.com%2fwhy%25': ['a, b', 'c'],
    },
  ],
  'no secret over plain HTTP': [{ isPlain: true, user: GROUPS }, AS_GROUPS],
  'no plugin over plain HTTP': [{ isPlain: true, user: exec() }, {}],
  'a password': [{ user: { username: 'ann', password: 'pw' } }, { authorization: [`Basic ${base64('ann:pw')}`] }],
  'a token whose tokenFile is missing': [{ user: { token: 'spare', tokenFile: 'gone' } }, bearer('spare')],
  'a token in place of a plugin': [{ user: { token: 'fixed', ...exec() } }, bearer('fixed')],
  'a certificate in place of a plugin': [
    { user: { 'client-certificate': 'cert', 'client-key-data': base64(pki.client.key), ...exec() } },
    { certificate: 'matchmaker' },
  ],
  "a plugin's certificate": [
    { user: exec(), reply: issuing({ clientCertificateData: pki.client.cert, clientKeyData: pki.client.key }) },
    { certificate: 'matchmaker' },
  ],
  "a v1beta1 plugin's token": [
    {
      user: exec({ apiVersion: `${V1}beta1`, interactiveMode: undefined }),
      reply: issuing({ token: 't' }, `${V1}beta1`),
    },
    bearer('t'),
  ],
  'a tls-server-name': [
    { user: { token: 't' }, cluster: { 'tls-server-name': 'usher.test' } },
    { ...bearer('t'), sni: 'usher.test' },
  ],
  'an address as tls-server-name': [{ user: { token: 't' }, cluster: { 'tls-server-name': '127.0.0.1' } }, bearer('t')],
  'a path prefix': [{ user: { token: 't' }, prefix: '/k8s/clusters/one' }, bearer('t')],
};

const REFUSALS = {
  'groups without a user': [{ user: { token: 't', 'as-groups': ['games'] } }, 'need a user'],
  'another name than the certificate has': [
    { user: { token: 't' }, cluster: { 'tls-server-name': 'other.test' } },
    'other.test',
  ],
  'another address than the certificate has': [
    { user: { token: 't' }, cluster: { 'tls-server-name': '127.0.0.2' } },
    '127.0.0.2',
  ],
  'a missing plugin': [{ user: exec({ command: 'no-such-plugin', installHint: 'Ask ops' }) }, 'Ask ops'],
  'a failing plugin': [{ user: exec(), reply: null }, /plugin failed: exit code \d/],
  'a plugin that needs a terminal': [{ user: exec({ interactiveMode: 'Always' }) }, 'not a terminal'],
  'a plugin of another version': [{ user: exec(), reply: issuing({ token: 't' }, `${V1}beta1`) }, 'v1beta1'],
  'a plugin that gives nothing': [{ user: exec(), reply: issuing({}) }, 'must give a token'],
};

describe('a kubeconfig', () => {
  it.each(Object.keys(SENDERS))('sends %s, in a request, a watch and a port-forward', async (name) => {
    const [given, sender] = SENDERS[name];
    const { api, connect, kubectl } = await setUp(given);
    const { connection, client, get } = await connect();
    await get();
    await client.stream('/api', 30_000, new AbortController().signal, { opened() {}, push() {}, pinged() {} });
    expect(await echoThrough(connection)).toBe('hello');
    const urls = ['/api', '/api', '/api/v1/namespaces/usher/pods/allocator/portforward?ports=8443'];
    const expected = urls.map((url) => ({ url: (given.prefix ?? '') + url, sender }));
    expect(api.requests.splice(0)).toEqual(expected);
    await kubectl();
    expect(api.requests).toContainEqual({ url: `${expected[0].url}?timeout=32s`, sender });
  });

  it.each(Object.keys(REFUSALS))('sends nothing with %s', async (name) => {
    const [given, message] = REFUSALS[name];
    const { api, connect, kubectl } = await setUp(given);
    await expect(connect().then(({ get }) => get())).rejects.toThrow(message);
    expect((await kubectl()).code).toBe(1);
    expect(api.requests).toEqual([]);
  });

  it('goes through its proxy-url', async () => {
    const proxy = await standInProxy();
    const { api, connect, kubectl } = await setUp({
      user: { token: 't' },
      cluster: { 'proxy-url': `http://ann:p%40w@${proxy.host}` },
    });
    const { connection, get } = await connect();
    expect([(await get()).status, await echoThrough(connection)]).toEqual([200, 'hello']);
    await kubectl();
    expect(proxy.tunnels.length).toBeGreaterThanOrEqual(3);
    for (const tunnel of proxy.tunnels) expect(tunnel).toEqual([new URL(api.url).host, `Basic ${base64('ann:p@w')}`]);

    const socks = await setUp({ user: {}, cluster: { 'proxy-url': `socks5://${proxy.host}` } });
    await expect(socks.connect()).rejects.toThrow(/proxy-url.*not supported/);
  });
});

describe('a credential plugin', () => {
  it.each([true, false])(
    'is given its arguments and variables, with provideClusterInfo %s',
    async (provideClusterInfo) => {
      const { api, connect, kubectl, runs } = await setUp({
        user: exec({ args: ['get', 'token'], env: [{ name: 'REALM', value: 'games' }], provideClusterInfo }),
        cluster: {
          'tls-server-name': 'usher.test',
          extensions: [{ name: 'client.authentication.k8s.io/exec', extension: { audience: 'one' } }],
        },
      });
      await (await connect()).get();
      await kubectl();
      const cluster = {
        server: api.url,
        'tls-server-name': 'usher.test',
        'certificate-authority-data': base64(pki.ca.cert),
        config: { audience: 'one' },
      };
      const info = {
        kind: 'ExecCredential',
        apiVersion: V1,
        spec: { interactive: false, ...(provideClusterInfo && { cluster }) },
      };
      expect(runs()).toEqual(Array(2).fill({ args: 'get token', realm: 'games', info }));
    },
  );

  it('runs once for all requests, and once more when its token is revoked', async () => {
    const { api, connect, runs } = await setUp({ user: exec() });
    const { connection, get } = await connect();
    const statuses = async () => new Set((await inTurn(20, 10, get)).map(({ status }) => status));
    expect([await statuses(), runs().length]).toEqual([new Set([200]), 1]);
    api.accepts = ({ authorization }) => authorization[0] !== 'Bearer run-1';
    expect([await statuses(), runs().length]).toEqual([new Set([200]), 2]);
    api.accepts = ({ authorization }) => authorization[0] === 'Bearer run-3';
    expect(await echoThrough(connection)).toBe('hello');
  });

  it('runs again when its token expires', async () => {
    const expiresAt = Date.now() + 1500;
    const reply = issuing({ token: 'run-RUN', expirationTimestamp: new Date(expiresAt) });
    const { api, dir, connect } = await setUp({ user: exec(), reply });
    const { get } = await connect();
    await get();
    writeFiles({ reply: issuing({ token: 'renewed' }) }, dir);
    await until('the expiry', () => Date.now() > expiresAt + 5);
    await get();
    expect(api.requests.map(({ sender }) => sender)).toEqual([bearer('run-1'), bearer('renewed')]);
  });

  it.each([
    ['fails', null],
    ['gives tokens that are refused', undefined],
    ['gives tokens that have expired', issuing({ token: 'old', expirationTimestamp: '2001-01-01T00:00:00Z' })],
  ])('does not run for every request if it %s', async (_name, reply) => {
    const { api, connect, runs } = await setUp({ user: exec(), reply });
    api.accepts = () => false;
    const { get } = await connect();
    await inTurn(60, 1, () => get().catch(() => {}));
    expect(runs().length).toBeGreaterThan(1);
    expect(runs().length).toBeLessThan(15);
  });
});

describe.each([
  ['as-groups', { user: GROUPS }, { ...bearer('sample'), ...AS_GROUPS }],
  ['the address of kubectl proxy', { user: {}, isPlain: true }, {}],
  ['a plugin whose first token is revoked', { user: exec() }, bearer('run-2')],
])('with %s', (_name, given, sender) => {
  const isCurrent = ({ authorization }) => authorization?.[0] !== 'Bearer run-1';
  function expectSenders({ requests }, output) {
    for (const request of requests) if (isCurrent(request.sender)) expect(request.sender).toEqual(sender);
    expect(output.includes('Enter the code SAMPLE')).toBe('exec' in given.user);
  }

  it.each(['serve', 'agent'])('usher %s watches as that user', async (command) => {
    const { api, env } = await setUp(given);
    api.accepts = isCurrent;
    const ports = { GRPC_PORT: await freePort(), HTTP_PORT: await freePort(), METRICS_PORT: await freePort() };
    const child = launch(process.execPath, [USHER, command], {
      env: {
        ...env,
        ...ports,
        BIND_ADDRESS: '127.0.0.1',
        NODE_NAME: 'node',
        DISABLE_TLS: 'true',
        DISABLE_MTLS: 'true',
      },
    });
    onTestFinished(() => child.stop());
    await until('a watch', () =>
      api.requests.some((each) => /gameservers.*watch/.test(each.url) && isCurrent(each.sender)),
    );
    expectSenders(api, child.output());
  });

  it('--context reaches the allocator as that user', async () => {
    const port = await freePort();
    const settings = {
      GRPC_PORT: port,
      HTTP_PORT: port,
      DISABLE_TLS: 'true',
      DISABLE_MTLS: 'true',
      XDG_STATE_HOME: tempDir(),
    };
    const dev = await startUsher(['dev'], settings);
    onTestFinished(() => dev.stop());
    const { api, env } = await setUp({ ...given, podPort: port });
    api.accepts = isCurrent;
    const { stdout, stderr } = await usher(['capacity', '--context', 'trial'], { env });
    expect(stdout, stderr).toContain('demo');
    expect(api.requests.at(-1).url).toContain('/portforward');
    expectSenders(api, stderr);
  });
});
