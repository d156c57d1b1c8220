import path from 'node:path';
import { parseAllDocuments } from 'yaml';
import { findTool } from '../../scripts/tools.js';
import { mountSecret } from './pki.js';
import { ROOT, run, succeed, tempDir, writeFiles } from './processes.js';

export const CHART = path.join(ROOT, 'charts/usher');

/** Half of Helm's time goes on the cluster's schemas. This is for objects that were checked against those already. */
export const UNCHECKED = '--disable-openapi-validation';

/** Helm, on one control plane or on none. `values` is an object; further words are flags. */
export function helmOn(cluster, tool = 'helm', chart = CHART) {
  const options = {
    env: {
      GOGC: process.env.GOGC,
      GOMAXPROCS: process.env.GOMAXPROCS,
      HOME: tempDir(),
      KUBECONFIG: cluster?.kubeconfig() ?? '/nonexistent',
    },
  };
  const withValues = (values) => [
    chart,
    '--values',
    path.join(writeFiles({ 'values.json': JSON.stringify(values) }), 'values.json'),
  ];
  const must = (...args) => succeed(findTool(tool), args, options);
  const template = (values, ...flags) =>
    must('template', 'usher', ...withValues(values), '--namespace', 'usher', ...flags);
  const deploy =
    (...verb) =>
    (namespace, values, ...flags) =>
      must(...verb, 'usher', ...withValues(values), '--namespace', namespace, ...flags);
  return {
    template,
    lint: (values) => must('lint', '--strict', ...withValues(values)),
    install: deploy('install', '--create-namespace'),
    upgrade: deploy('upgrade'),
    manifest: (namespace) => must('get', 'manifest', 'usher', '--namespace', namespace),
    uninstall: (namespace) => must('uninstall', 'usher', '--namespace', namespace),
    objects: async (...args) => parseAllDocuments(await template(...args)).flatMap((each) => each.toJS() ?? []),
    refusal: async (values) => (await run(findTool(tool), ['template', ...withValues(values)], options)).stderr,
  };
}

/** One object of a render. */
export const named = (objects, wanted, name) =>
  objects.find(({ kind, metadata }) => kind === wanted && metadata.name === name);
export const podIn = (objects, deployment) => named(objects, 'Deployment', deployment).spec.template.spec;
export const envOf = ({ containers }) => Object.fromEntries(containers[0].env.map(({ name, value }) => [name, value]));

const rendered = new Map();

/** All that the chart lets one of its programs do, with these values. */
export async function chartRights(values = {}, component = 'allocator') {
  const key = JSON.stringify(values);
  if (!rendered.has(key)) rendered.set(key, helmOn().objects(values));
  const roles = (await rendered.get(key)).filter(
    ({ kind, metadata }) => kind.endsWith('Role') && metadata.labels['app.kubernetes.io/component'] === component,
  );
  return roles.map(({ metadata: { namespace }, rules }) => ({ namespace, rules }));
}

export async function readSecret(cluster, namespace, name) {
  const { data } = await cluster.must('GET', `/api/v1/namespaces/${namespace}/secrets/${name}`);
  return Object.fromEntries(Object.entries(data).map(([key, value]) => [key, Buffer.from(value, 'base64').toString()]));
}

/** Does the kubelet's part for an installed workload: its variables, its volumes and its ServiceAccount's token. */
export async function podOf(cluster, { metadata: { namespace }, spec: { template } }, fields = {}) {
  const { containers, volumes = [], serviceAccountName } = template.spec;
  const [{ args, env: variables, volumeMounts = [] }] = containers;
  const filesOf = async ({ secret, configMap, projected }) => {
    if (projected) return Object.assign({}, ...(await Promise.all(projected.sources.map(filesOf))));
    if (configMap)
      return (await cluster.must('GET', `/api/v1/namespaces/${namespace}/configmaps/${configMap.name}`)).data;
    const files = await readSecret(cluster, namespace, secret.secretName ?? secret.name);
    return secret.items ? Object.fromEntries(secret.items.map((item) => [item.path, files[item.key]])) : files;
  };
  const root = tempDir();
  for (const { name, mountPath } of volumeMounts) {
    mountSecret(await filesOf(volumes.find((each) => each.name === name)), writeFiles({}, root + mountPath));
  }
  const known = { 'metadata.name': 'pod', 'metadata.namespace': namespace, ...fields };
  const env = {
    TLS_DIR: '/home/allocator/tls',
    CLIENT_CA_DIR: '/home/allocator/client-ca',
    CLUSTER_SET_TLS_DIR: '/home/allocator/peer',
    ...Object.fromEntries(
      variables.map(({ name, value, valueFrom }) => [name, value ?? known[valueFrom.fieldRef.fieldPath]]),
    ),
  };
  // There is no container here, so its paths are moved below one folder.
  for (const [name, value] of Object.entries(env)) if (value.startsWith('/home/')) env[name] = root + value;
  return { args, env: { ...env, ...cluster.podEnvironment(await cluster.tokenFor(namespace, serviceAccountName)) } };
}
