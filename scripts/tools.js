// The real programs that the tests and the benchmark run, and where each is found.
import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import path from 'node:path';

export const TOOLS_DIR = path.join(import.meta.dirname, '..', '.tools');

const prints =
  (pattern, ...args) =>
  (file) =>
    pattern.test(spawnSync(file, args, { encoding: 'utf8' }).stdout ?? '');

/**
 * `packages` are conda-forge's, and `debian` are Debian's. `accepts` tells whether a program on PATH will do. One with a
 * `file` is always the installed one. `npm test` needs all but those `onDemand`.
 */
export const TOOLS = {
  // From 3.5.13, the API server answers lists from its cache, as in every current cluster. conda-forge has only 3.4.
  etcd: {
    debian: ['etcd-server'],
    accepts: prints(/Version: 3\.(?:5\.(?:1[3-9]|[2-9]\d)|[6-9]\.)/, '--version'),
  },
  'kube-apiserver': { packages: ['kubernetes-server>=1.32'] },
  helm: { packages: ['kubernetes-helm>=4'], accepts: prints(/^v4/, 'version', '--short') },
  helm3: { program: 'helm', packages: ['kubernetes-helm=3'], accepts: prints(/^v3/, 'version', '--short') },
  kubectl: { packages: ['kubernetes-client>=1.32'], accepts: prints(/v1\.(?:3[2-9]|[4-9]\d)/, 'version', '--client') },
  grpcurl: { packages: ['grpcurl'] },
  curl: { packages: ['curl'], accepts: prints(/HTTP2/, '--version') },
  openssl: { packages: ['openssl>=3'], accepts: prints(/^OpenSSL [3-9]/, 'version') },
  prometheus: { packages: ['prometheus'] },
  promtool: { debian: ['promtool'] },
  python: {
    program: 'python3',
    packages: ['grpcio', 'grpcio-tools'],
    accepts: prints(/ok/, '-c', 'import grpc_tools.protoc; print("ok")'),
  },
  // The Dockerfile's version.
  'node-lts': { program: 'node', packages: ['nodejs=26'], accepts: prints(/^v26\./, '--version') },
  shellcheck: { packages: ['shellcheck'], onDemand: true },
  actionlint: { packages: ['actionlint'], onDemand: true },
  crane: { packages: ['crane'] },
  ruff: { packages: ['ruff'], onDemand: true },
  go: { packages: ['go-nocgo>=1.24'], file: 'bin/go', onDemand: true },
  // A GOPATH with what the Go client imports, so that its tests need no module proxy.
  'go-libraries': {
    debian: [
      ...['grpc', 'protobuf', 'genproto'].map((name) => `golang-google-${name}-dev`),
      'golang-github-golang-protobuf-1-5-dev',
      ...['net', 'sys', 'text'].map((name) => `golang-golang-x-${name}-dev`),
    ],
    file: 'usr/share/gocode',
    onDemand: true,
  },
  // Its version stands in the stubs that it writes.
  'protoc-gen-go': { debian: ['protoc-gen-go'], file: 'usr/bin/protoc-gen-go', onDemand: true },
  dotnet: { packages: ['dotnet-sdk>=8'], file: 'lib/dotnet/dotnet', onDemand: true },
};

export const TEST_TOOLS = Object.keys(TOOLS).filter((name) => !TOOLS[name].onDemand);

export const onPath = (program) =>
  (process.env.PATH ?? '')
    .split(path.delimiter)
    .map((dir) => path.join(dir, process.platform === 'win32' ? `${program}.exe` : program))
    .filter(existsSync);

const found = new Map();

/** The tool's path, or undefined if it is neither on PATH nor installed. */
export function findTool(name) {
  const { program = name, accepts = () => true, debian, file } = TOOLS[name];
  const installed = path.join(TOOLS_DIR, name, file ?? path.join(debian ? 'usr/bin' : 'bin', program));
  if (file) return existsSync(installed) ? installed : undefined;
  found.set(name, found.get(name) ?? onPath(program).find(accepts) ?? (existsSync(installed) ? installed : undefined));
  return found.get(name);
}
