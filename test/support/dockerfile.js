// Carries out the Dockerfile's steps in folders, as a user other than root, because tests have no container engine.
import fs from 'node:fs';
import path from 'node:path';
import { findTool } from '../../scripts/tools.js';
import { freshCheckout, npmRegistry, outsideEnvironment } from './checkout.js';
import { succeed, succeedInBackground, tempDir } from './processes.js';

export const AS_USER = process.getuid() === 0 ? { uid: 1000, gid: 1000 } : {};

export async function handOver(dir) {
  if (AS_USER.uid) await succeed('chown', ['-R', '1000:1000', dir]);
  return dir;
}

async function userEnvironment() {
  // The tools' own folder may be closed to that user.
  const home = tempDir();
  const prefix = path.join(fs.realpathSync(findTool('node-lts')), '../..');
  fs.cpSync(prefix, `${home}/node`, {
    recursive: true,
    verbatimSymlinks: true,
    filter: (file) => !/\/(?:include|share)$/.test(path.dirname(file) === prefix ? file : ''),
  });
  const outside = outsideEnvironment();
  const network = Object.entries(outside).filter(([name]) => /proxy$|^NODE_EXTRA_CA_CERTS$/i.test(name));
  return {
    ...Object.fromEntries(network),
    HOME: await handOver(home),
    PATH: `${home}/node/bin:/usr/bin:/bin`,
    // conda-forge's build would otherwise read this from the folder that it was installed in.
    OPENSSL_CONF: `${home}/node/ssl/openssl.cnf`,
    npm_config_registry: await npmRegistry(),
  };
}

/** Resolves to the stages by name, each with its `env`, `user`, `entrypoint` and `cmd`. The last is also `default`. */
export async function buildStages() {
  const context = await freshCheckout();
  const base = await userEnvironment();
  const stages = {};
  let stage;
  for (const line of fs.readFileSync(`${context}/Dockerfile`, 'utf8').split('\n')) {
    if (/^(?:#|$)/.test(line)) continue;
    const [instruction, ...words] = line.split(' ');
    const rest = words.join(' ');
    if (instruction === 'FROM') {
      const parent = stages[words[0]] ?? { root: tempDir(), env: base, image: words[0] };
      stage = stages.default = stages[words[2]] = { ...parent, env: { ...parent.env } };
    } else if (instruction === 'WORKDIR') fs.mkdirSync((stage.cwd = stage.root + rest), { recursive: true });
    else if (instruction === 'COPY') {
      const from = words[0].startsWith('--from=') ? stages[words.shift().slice(7)].root : context;
      const target = words.pop();
      for (const source of words) {
        const destination = path.join(stage.cwd, target, target.endsWith('/') ? path.basename(source) : '');
        fs.mkdirSync(path.dirname(destination), { recursive: true });
        // Links save copying the thousands of files in node_modules.
        await succeed('cp', ['--archive', '--link', '--no-target-directory', path.join(from, source), destination]);
      }
      await handOver(stage.root);
    } else if (instruction === 'RUN')
      await succeedInBackground('sh', ['-c', rest], { cwd: stage.cwd, env: stage.env, ...AS_USER });
    else if (instruction === 'ENV') {
      for (const [name, value] of words.map((word) => word.split('='))) {
        stage.env[name] = value
          .replace(/^\//, `${stage.root}/`)
          .replace(/\$(\w+)/g, (_all, used) => stage.args?.[used] ?? stage.env[used]);
      }
    } else if (instruction === 'ARG') stage.args = Object.fromEntries([rest.split('=')]);
    else if (instruction === 'USER') stage.user = rest;
    else if (instruction === 'ENTRYPOINT' || instruction === 'CMD')
      stage[instruction.toLowerCase()] = JSON.parse(rest).map((word) => word.replace(/^\//, `${stage.root}/`));
    else if (instruction !== 'EXPOSE') throw new Error(`the test does not know ${instruction}`);
  }
  return stages;
}
