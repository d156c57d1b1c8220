import fs from 'node:fs';
import path from 'node:path';
import { describe, expect, it } from 'vitest';
import { stringify } from 'yaml';
import { locateCluster } from '../../dist/store/kubernetes/client/locate-cluster.js';
import { writeFiles } from '../support/processes.js';

const PLACE = {
  'current-context': 'test',
  clusters: [
    { name: 'test', cluster: { server: '127.0.0.1:6443' } },
    { name: 'half-made', cluster: {} },
  ],
  contexts: [
    { name: 'test', context: { cluster: 'test', user: 'test' } },
    { name: 'half-made', context: {} },
  ],
};
const withUser = (user) => stringify({ users: [{ name: 'test', user }] });

async function connect(files, names = Object.keys(files)) {
  const dir = writeFiles(files);
  const connection = await locateCluster({
    kubeconfig: names.map((name) => path.join(dir, name)).join(path.delimiter),
  });
  return {
    dir,
    url: connection.server.href,
    authorization: async () => new Headers((await connection.credentials()).headers).get('authorization'),
  };
}

describe('a kubeconfig that kubectl accepts', () => {
  it('may list files that are missing, empty or partial, and have broken entries that are not in use', async () => {
    const files = {
      empty: '',
      place: stringify(PLACE),
      user: `\uFEFF${withUser({ token: 'first' })}`,
      later: withUser({ token: 'second' }),
    };
    const { url, authorization } = await connect(files, ['missing', ...Object.keys(files)]);
    expect([url, await authorization()]).toEqual(['https://127.0.0.1:6443/', 'Bearer first']);
  });

  it('may have a tokenFile, which wins over a token and is followed', async () => {
    const files = {
      place: stringify(PLACE),
      'sub/user': withUser({ token: 'stale', tokenFile: 'token' }),
      'sub/token': 'one\n',
    };
    const { dir, authorization } = await connect(files, ['place', 'sub/user']);
    expect(await authorization()).toBe('Bearer one');
    fs.writeFileSync(path.join(dir, 'sub/token'), 'two');
    expect(await authorization()).toBe('Bearer two');
  });

  it('may name a plugin beside itself', async () => {
    const exec = { apiVersion: 'client.authentication.k8s.io/v1', command: './login' };
    const reply = '{"status":{"token":"fresh"}}';
    const [name, script] =
      process.platform === 'win32' ? ['login.cmd', `@echo ${reply}`] : ['login', `#!/bin/sh\necho '${reply}'`];
    const { dir, authorization } = await connect(
      { place: stringify(PLACE), user: withUser({ exec }), [name]: script },
      ['place', 'user'],
    );
    fs.chmodSync(path.join(dir, name), 0o755);
    expect(await authorization()).toBe('Bearer fresh');
  });

  it('may have an auth-provider', async () => {
    const token = ['{}', '{"exp":4102444800}', 'signature']
      .map((part) => Buffer.from(part).toString('base64url'))
      .join('.');
    const user = withUser({ 'auth-provider': { name: 'oidc', config: { 'id-token': token } } });
    const { authorization } = await connect({ place: stringify(PLACE), user });
    expect(await authorization()).toBe(`Bearer ${token}`);
  });

  it('may leave out the scheme of kubectl proxy', async () => {
    expect((await connect({ place: stringify(PLACE), user: withUser({}) })).url).toBe('http://127.0.0.1:6443/');
  });

  it('is refused by name if its tokenFile, or every file, is missing', async () => {
    await expect(connect({ place: stringify(PLACE), user: withUser({ tokenFile: 'gone' }) })).rejects.toThrow(
      /KUBECONFIG.*gone/,
    );
    await expect(connect({}, ['a', 'b'])).rejects.toThrow('there is no such file');
  });
});
