import fs from 'node:fs';
import { describe, expect, it } from 'vitest';
import { until } from '../support/processes.js';
import { useControlPlane } from '../support/scene.js';

const stage = useControlPlane();
/** So long that only the number of calls ends it. */
const WHOLE = { env: { WARM_UP: '10m' } };
const lineOf = (replica, message) => replica.logs().find((line) => line.message === message);

function listeningSockets({ pid }) {
  const links = fs.readdirSync(`/proc/${pid}/fd`).flatMap((fd) => {
    try {
      return fs.readlinkSync(`/proc/${pid}/fd/${fd}`);
    } catch {
      // It has been closed since the listing.
      return [];
    }
  });
  const rows = fs.readFileSync(`/proc/${pid}/net/tcp`, 'utf8').split('\n');
  const columns = rows.map((row) => row.trim().split(/\s+/));
  return columns.filter((row) => row[3] === '0A' && links.includes(`socket:[${row[9]}]`));
}

describe('the warm-up', () => {
  it('grants its practice calls before the replica turns ready, and leaves no trace', async () => {
    const { namespace, allocated } = await stage.fleet(1);
    const replica = await stage.replica(WHOLE);
    await until('the line', () => lineOf(replica, 'ready'));
    const messages = replica.logs().map(({ message }) => message);
    // On a busy machine, the practice watch can fall behind, and a few calls then find no server.
    expect(lineOf(replica, 'warmed up')).toMatchObject({
      calls: 2000,
      granted: expect.toSatisfy((count) => count > 1900),
    });
    expect(messages.indexOf('warmed up')).toBeLessThan(messages.indexOf('ready'));
    expect(messages).not.toContain('allocate');
    expect(await replica.metric('usher_calls_total')).toBe(0);
    expect(await allocated()).toEqual([]);
    // The API's, and the metrics'.
    expect(listeningSockets(replica.child)).toHaveLength(2);
    expect((await replica.client.allocate({ namespace })).gameServerName).toBe('gs-0');
  });

  it('ends when its time is up', async () => {
    const replica = await stage.replica({ env: { WARM_UP: '300ms' } });
    await until('the line', () => lineOf(replica, 'ready'));
    expect(lineOf(replica, 'warmed up')?.calls ?? 0).toBeLessThan(2000);
  });

  it('lets a replica stop in the middle of it', async () => {
    const replica = await stage.replica({ ...WHOLE, readyPath: '/live' });
    expect((await replica.probe('/ready')).status).toBe(503);
    replica.child.kill('SIGTERM');
    expect(await replica.child.exited).toBe(0);
    expect(lineOf(replica, 'could not warm up')).toBeUndefined();
    expect(lineOf(replica, 'ready')).toBeUndefined();
  });
});
