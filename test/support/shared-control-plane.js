// Vitest's global set-up: one control plane for all the files that neither stop it nor change what it serves.
import { findTool } from '../../scripts/tools.js';
import { startControlPlane } from './control-plane.js';
import { cleanUp } from './processes.js';

export default async function setup(project) {
  if (!findTool('etcd') || !findTool('kube-apiserver')) return undefined;
  const { port, etcdUrl, adminToken, pki } = await startControlPlane();
  project.provide('controlPlane', { port, etcdUrl, adminToken, ca: pki.ca });
  return cleanUp;
}
