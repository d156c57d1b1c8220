// Vitest's global set-up. Starting a control plane is costly, so test files borrow them from here, one file at a time.
import { once } from 'node:events';
import http from 'node:http';
import { findTool, TEST_TOOLS } from '../../scripts/tools.js';
import { startControlPlane } from './control-plane.js';
import { sharedKey } from './pki.js';
import { cleanUp, cleanUpAtOnce, until } from './processes.js';
import { devCertificates } from './replica.js';

/** What the API server takes a moment to forget, once it is deleted from etcd. */
const CACHED = ['/apis', '/apis/agones.dev/v1', '/apis/agones.dev/v1/gameservers?resourceVersion=0'];

/** A control plane to lend. Between loans it is paused, because an idle one takes a fortieth of a core. */
async function startLendable() {
  const cluster = await startControlPlane();
  const { port, etcdUrl, adminToken, pki, aggregatorPki } = cluster;
  const defaultToken = await cluster.chartAccount();
  const cached = async () => {
    const replies = await Promise.all(CACHED.map((path) => cluster.must('GET', path)));
    return replies.flatMap(({ groups, resources, items }) => groups ?? resources ?? items).length;
  };
  const [revision, cachedWhenEmpty] = [await cluster.stored.revision(), await cached()];
  const signal = (name) => [cluster.apiServer, cluster.etcd].forEach((child) => child.kill(name));
  return {
    details: { port, etcdUrl, adminToken, ca: pki.ca, aggregatorCa: aggregatorPki.ca, defaultToken },
    resume: () => signal('SIGCONT'),
    async emptyAndPause() {
      await cluster.stored.deleteAllMadeAfter(revision);
      await until('the API server to be empty', async () => (await cached()) === cachedWhenEmpty);
      signal('SIGSTOP');
    },
  };
}

export default async function setup(project) {
  const missing = TEST_TOOLS.filter((name) => !findTool(name));
  if (missing.length > 0) throw new Error(`Missing: ${missing.join(', ')}. Run the tests with "npm test".`);

  // Ctrl-C ends Vitest with no exit event, and etcd's folders are in memory.
  process.prependOnceListener('SIGINT', cleanUpAtOnce);
  // Workers inherit these.
  ['server', 'client', 'cluster', 'aggregator'].forEach(sharedKey);
  await devCertificates();
  const [free, lent] = [[], new Map()];
  async function answer({ url }) {
    const returned = lent.get(url);
    if (returned) {
      await returned.emptyAndPause();
      free.push(returned);
      return '';
    }
    const next = free.pop() ?? (await startLendable());
    next.resume();
    lent.set(`/return/${next.details.port}`, next);
    return JSON.stringify(next.details);
  }
  const server = http.createServer((request, response) =>
    answer(request).then(
      (text) => response.end(text),
      (error) => response.writeHead(500).end(error.message),
    ),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  project.provide('controlPlanePool', `http://127.0.0.1:${server.address().port}`);
  return () => (server.close(), cleanUp());
}
