import { once } from 'node:events';
import http from 'node:http';
import { describe, expect, it, onTestFinished } from 'vitest';
import { serversPath } from '../../dist/store/kubernetes/game-server-json.js';
import { faultyLink } from '../support/network.js';
import { until } from '../support/processes.js';
import { useOwnControlPlane } from '../support/scene.js';

async function stateOf({ rest }) {
  const { status, json } = await rest('GET', '/gameserver');
  return status === 200 ? `${json.object_meta.name} ${json.status.state}` : status;
}

/** Returns a function that gives the last server that a watch has brought. */
async function watch({ ip }, port) {
  const request = http.get({ host: '127.0.0.1', port, path: '/watch/gameserver', localAddress: ip });
  onTestFinished(() => request.destroy());
  let text = '';
  (await once(request, 'response'))[0].on('error', () => {}).on('data', (chunk) => (text += chunk));
  return () => JSON.parse(text.split('\n').at(-2) ?? '{}').result;
}

describe('the agent after etcd is restored', () => {
  const stage = useOwnControlPlane();

  // One restore serves both, because it takes long. The second agent hears nothing until the revisions have caught up.
  it('serves what the backup holds, whether the revision is behind what it has seen or past it', async () => {
    const { cluster } = stage;
    const nodes = [];
    for (const link of [undefined, await faultyLink(cluster.port)]) {
      const scene = await stage.node();
      const add = (name) => scene.addGame(name, { state: 'Ready' });
      nodes.push({
        scene,
        link,
        played: await add('played'),
        deleted: await add('deleted'),
        ended: await add('ended'),
      });
      await scene.startAgent({}, link?.port);
    }
    const restore = cluster.backUp();
    await cluster.useUpRevisions(200);

    for (const node of nodes) {
      const { scene, played, deleted, ended } = node;
      const watches = [await watch(played, scene.ports.HTTP_PORT), await watch(deleted, scene.ports.HTTP_PORT)];
      await played.rest('POST', '/allocate', {});
      await cluster.must('DELETE', serversPath(scene.namespace, 'deleted'));
      await scene.deletePod('ended');
      await scene.addGame('successor', { pod: { ip: ended.ip } });
      await until('the successor', async () => (await stateOf(ended)) === 'successor Scheduled');
      node.seen = () => [watches[0]()?.status.state, Number(watches[1]()?.object_meta.deletion_timestamp) > 0].join();
      await until('the changes', () => node.seen() === 'Allocated,true');
    }

    async function expectBackup({ scene, played, ended, seen }) {
      await until('the watches to go back', () => seen() === 'Ready,false');
      expect(await stateOf(played)).toBe('played Ready');
      await until('the earlier Pod', async () => (await stateOf(ended)) === 'ended Ready');
      await cluster.patchServer(scene.namespace, 'played', { status: { state: 'Reserved' } });
      await until('a later change', () => seen() === 'Reserved,false');
    }

    const [near, far] = nodes;
    far.link.silence();
    far.link.stall();
    await restore();
    await expectBackup(near);
    await cluster.useUpRevisions(400);
    far.link.resume();
    far.link.cut();
    await expectBackup(far);
  });
});
