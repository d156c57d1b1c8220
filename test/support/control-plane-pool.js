// Vitest's global set-up. Starting a control plane is costly, so test files borrow them from here, one file at a time.
import { once } from 'node:events';
import http from 'node:http';
import { findTool, TEST_TOOLS } from '../../scripts/tools.js';
import { startControlPlane } from './control-plane.js';
import { leafKey } from './pki.js';
import { cleanUp } from './processes.js';
import { devCertificates } from './replica.js';

export default async function setup(project) {
  const missing = TEST_TOOLS.filter((name) => !findTool(name));
  if (missing.length > 0) throw new Error(`Missing: ${missing.join(', ')}. Run the tests with "npm test".`);

  // Workers inherit these.
  ['server', 'client'].forEach(leafKey);
  await devCertificates();
  const free = [];
  async function answer(request) {
    if (request.url === '/return') return free.push(Buffer.concat(await request.toArray()).toString()).toString();
    if (free.length > 0) return free.pop();
    const cluster = await startControlPlane();
    const { port, etcdUrl, adminToken, pki, aggregatorPki } = cluster;
    return JSON.stringify({
      port,
      etcdUrl,
      adminToken,
      ca: pki.ca,
      aggregatorCa: aggregatorPki.ca,
      defaultToken: await cluster.chartAccount(),
    });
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
