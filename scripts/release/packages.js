// The chart, the npm packages and the Go module's tag.
import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { parseDocument } from 'yaml';
import { GO_MODULE } from '../go.js';
import { findTool } from '../tools.js';
import { ROOT, run } from './shell.js';

/** With the release's image as its default. Returns its folder. */
function releasedChart(dir, { registry, repository, version }) {
  cpSync(path.join(ROOT, 'charts/usher'), dir, { recursive: true });
  const file = path.join(dir, 'values.yaml');
  const values = parseDocument(readFileSync(file, 'utf8'));
  values.setIn(['image', 'repository'], `${registry}/usher`);
  values.setIn(['agent', 'windows', 'enabled'], true);
  values.setIn(['monitoring', 'alerts', 'docsUrl'], `https://${repository}/blob/v${version}/docs`);
  writeFileSync(file, values.toString({ lineWidth: 0 }));
  return dir;
}

export function pushChart(order) {
  const { work, out, registry, version } = order;
  run(findTool('helm'), ['package', releasedChart(path.join(work, 'chart'), order), '--destination', out]);
  const isLocal = /^(?:localhost|127\.[\d.]+)[:/]/.test(registry);
  run(findTool('helm'), [
    'push',
    path.join(out, `usher-${version}.tgz`),
    `oci://${registry}/charts`,
    ...(isLocal ? ['--plain-http'] : []),
  ]);
}

/** `usher join` installs the chart that is in the package, so that must be the released one too. */
export function packForNpm(order) {
  const { work, out } = order;
  const copy = path.join(work, 'package');
  const { files, ...manifest } = JSON.parse(readFileSync(path.join(ROOT, 'package.json'), 'utf8'));
  for (const each of ['LICENSE', 'README.md', 'dist', 'proto', 'clients'])
    cpSync(path.join(ROOT, each), path.join(copy, each), { recursive: true });
  writeFileSync(
    path.join(copy, 'package.json'),
    JSON.stringify({ ...manifest, files, scripts: undefined }, undefined, 2),
  );
  releasedChart(path.join(copy, 'charts/usher'), order);
  for (const cwd of [copy, path.join(copy, 'clients/typescript')])
    run('npm', ['pack', '--silent', '--pack-destination', out], { cwd });
}

/**
 * Go fetches a module by its path, which must be its repository's address. So the tag is on a commit of its own, which
 * differs from the release's only in that path. No branch or file is touched, and no tag is made until `tag` is called.
 */
export function prepareGoModule({ work, repository, version }) {
  const [major] = version.split('.');
  const [module, tagName] = [`${repository}/clients/go${major > 1 ? `/v${major}` : ''}`, `clients/go/v${version}`];
  const [name, email, date] = run('git', ['log', '-1', '--format=%cn%n%ce%n%cI']).split('\n');
  const identity = ['AUTHOR', 'COMMITTER'].flatMap((role) =>
    Object.entries({ NAME: name, EMAIL: email, DATE: date }).map(([key, value]) => [`GIT_${role}_${key}`, value]),
  );
  const env = { ...process.env, ...Object.fromEntries(identity), GIT_INDEX_FILE: path.join(work, 'index') };
  const git = (args, input) => run('git', args, { env, input });
  git(['read-tree', 'HEAD']);
  for (const file of git(['grep', '--cached', '-lF', GO_MODULE, '--', 'clients/go']).split('\n')) {
    const blob = git(
      ['hash-object', '-w', '--stdin'],
      `${git(['show', `HEAD:${file}`]).replaceAll(GO_MODULE, module)}\n`,
    );
    git(['update-index', '--cacheinfo', `100644,${blob},${file}`]);
  }
  const commit = git([
    'commit-tree',
    git(['write-tree']),
    '-p',
    'HEAD',
    '-m',
    `Name the Go module for version ${version}`,
  ]);
  // A second run makes the same commit. Any other tag of that name must stay.
  if (git(['tag', '--list', tagName]) !== git(['tag', '--list', tagName, '--points-at', commit]))
    throw new Error(`the tag ${tagName} exists already, from another commit or repository`);
  return { module: `${module}@v${version}`, tag: () => git(['tag', '--force', tagName, commit]) };
}
