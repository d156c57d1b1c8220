// The programs in ../pods run on Usher's own image, from a ConfigMap, so that the suite needs no further image.
import path from 'node:path';
import { buildSync } from 'esbuild';
import { imageOf } from './cluster.js';

const FOLDER = '/app/e2e';

export function programMap(name) {
  const [{ text }] = buildSync({
    entryPoints: [path.join(import.meta.dirname, '../pods', `${name}.js`)],
    bundle: true,
    // A ConfigMap holds 1 MiB.
    minify: true,
    platform: 'node',
    format: 'cjs',
    external: ['@grpc/grpc-js', '#client'],
    write: false,
  }).outputFiles;
  return { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name }, data: { 'main.cjs': text } };
}

export const programVolume = (name) => ({ name, configMap: { name } });

export const RESTRICTED = {
  runAsNonRoot: true,
  runAsUser: 1000,
  allowPrivilegeEscalation: false,
  capabilities: { drop: ['ALL'] },
  seccompProfile: { type: 'RuntimeDefault' },
};

export const variables = (env) => Object.entries(env).map(([name, value]) => ({ name, value: String(value) }));

export const programContainer = (name, env = {}) => ({
  name,
  image: imageOf('usher'),
  command: ['node', `${FOLDER}/main.cjs`],
  env: variables(env),
  volumeMounts: [{ name, mountPath: FOLDER }],
  securityContext: RESTRICTED,
});
