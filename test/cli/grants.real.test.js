import { beforeAll, describe, expect, it } from 'vitest';
import { faultyLink } from '../support/network.js';
import { tlsFiles } from '../support/pki.js';
import { freePort, until, writeFiles } from '../support/processes.js';
import { startDev, usher } from '../support/replica.js';
import { useControlPlane } from '../support/scene.js';

const failure = (code, text) => ({ code, stderr: expect.stringContaining(text) });

describe('usher grant, release and servers', () => {
  let dev;
  const cli = (...args) => usher(args, { env: { USHER_ADDRESS: dev.address, USHER_TLS_DIR: dev.clientDir } });
  const json = async (...args) => JSON.parse((await cli(...args, '--json')).stdout);
  const namesOf = async (...args) =>
    (await json('servers', ...args)).servers.map(({ gameServerName }) => gameServerName);
  beforeAll(async () => (dev = await startDev()));

  it('follow a grant from pending to released', async () => {
    const { gameServerName } = await json('allocate', '--idempotency-key', 'm1', '--confirm-within', '1m');
    expect((await cli('grant', 'm1')).stdout).toMatch(
      new RegExp(`PENDING, until 2.*Client +dev.*${gameServerName}`, 's'),
    );
    expect((await json('grant', 'm1', '--confirm')).state).toBe('CONFIRMED');
    expect(await cli('release', 'm1')).toMatchObject({ code: 0, stdout: expect.stringContaining('is shut down') });
    expect(await cli('release', 'm1', '--server', gameServerName)).toMatchObject({ code: 2 });
    expect(await cli('grant', 'm1', '--server', gameServerName)).toMatchObject(failure(2, 'holds no grant'));
  });

  it('say so if one of several addresses does not answer', async () => {
    const silent = `127.0.0.1:${await freePort()}`;
    const both = ['--address', `${dev.address},${silent}`];
    expect(await cli('release', 'none', ...both)).toMatchObject(failure(1, silent));
    expect(await cli('servers', ...both)).toMatchObject(failure(0, silent));
    expect(await cli('capacity', ...both)).toMatchObject(failure(1, silent));
  });

  it('find empty servers, old ones and a player', async () => {
    const empty = await json('allocate');
    const busy = await json('allocate', '--increment', 'players=1', '--add', 'names=ann');
    expect(await namesOf('--empty', 'players')).toEqual([empty.gameServerName]);
    expect(await namesOf('--player', 'ann', '--list', 'names')).toEqual([busy.gameServerName]);
    expect([await namesOf('--older-than', '1h'), (await namesOf('--older-than', '1ms')).length]).toEqual([[], 2]);
    expect((await cli('servers', '--state', 'Allocated')).stdout).toMatch(/NAME +STATE.*\n.*Allocated.*s ago/);
    expect(await cli('servers', '--empty', 'playres')).toMatchObject(failure(1, 'they have players'));
    expect(await cli('servers', '--player', 'ann')).toMatchObject(failure(1, 'they have names'));
  });

  it('warn of a misspelt counter', async () => {
    expect(await cli('allocate', '--increment', 'playres=1')).toMatchObject(
      failure(0, 'no counter "playres"; it has players'),
    );
  });

  it('take a bare port for one on this machine, and a flag over its variable', async () => {
    const env = { USHER_ADDRESS: '127.0.0.1:1', XDG_STATE_HOME: dev.stateHome };
    expect(await usher(['capacity', '-a', `${dev.port}`], { env })).toMatchObject({ code: 0 });
  });

  it.each([
    [['allocate', '--increment', 'players'], 'key=value'],
    [['allocate', '--wait', 'soon'], '--wait'],
    [['allocate', '--file', 'missing.yaml'], 'missing.yaml'],
    [['release'], 'idempotency-key'],
  ])('print the local error of %j as JSON', async (args, cause) => {
    expect(await json(...args)).toMatchObject({ code: 'INVALID_ARGUMENT', message: expect.stringContaining(cause) });
  });
});

describe('the hints', () => {
  const stage = useControlPlane();

  it('blame the API server, and not the address, during an outage', async () => {
    const link = await faultyLink(stage.cluster.port);
    const { address, tls, probe } = await stage.replica({ apiPort: link.port });
    link.close();
    await until('the replica to notice', async () => (await probe('/ready')).text.includes('ECONNREFUSED'));
    expect(await usher(['allocate', '-a', address, '--tls-dir', writeFiles(tlsFiles(tls))])).toMatchObject(
      failure(1, 'cannot watch GameServers'),
    );
  });
});
