// Usher's write stops the API server from tracking fields, but only where nobody uses that.
import { describe, expect, it } from 'vitest';
import { serversPath } from '../../dist/store/kubernetes/game-server-json.js';
import { seatRequest, seats } from '../support/fleet.js';
import { send } from '../support/http.js';
import { until } from '../support/processes.js';
import { useControlPlane } from '../support/scene.js';

const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';

describe('managedFields', () => {
  const stage = useControlPlane();

  async function scene(extra) {
    const { cluster } = stage;
    const { namespace, request } = await stage.fleet(1, { ...seats(10), ...extra });
    const { client } = await stage.sharedReplica(namespace);
    const stored = async () => (await cluster.server(namespace, 'gs-0')).metadata;
    return {
      stored,
      takeSeat: () => client.allocate({ ...request, ...seatRequest() }),
      relabel: () => cluster.patchServer(namespace, 'gs-0', { metadata: { labels: { map: 'dust' } } }),
      applyOnClient: () =>
        cluster.patchServer(namespace, 'gs-0', { metadata: { annotations: { [LAST_APPLIED]: '{}' } } }),
      async apply(labels) {
        const path = `${serversPath(namespace, 'gs-0')}?fieldManager=operator`;
        const { status } = await send(`https://127.0.0.1:${cluster.port}${path}`, {
          method: 'PATCH',
          ca: cluster.pki.ca.cert,
          headers: { authorization: `Bearer ${cluster.adminToken}`, 'content-type': 'application/apply-patch+yaml' },
          body: { apiVersion: 'agones.dev/v1', kind: 'GameServer', metadata: { name: 'gs-0', labels } },
        });
        expect(status).toBe(200);
      },
    };
  }

  it("leave a Fleet's server with its first grant, and stay away through others' writes", async () => {
    const { stored, takeSeat, relabel } = await scene();
    expect((await stored()).managedFields).toHaveLength(1);
    await takeSeat();
    await relabel();
    expect(await stored()).not.toHaveProperty('managedFields');
  });

  it('stay on a server that no GameServerSet owns', async () => {
    const { stored, takeSeat } = await scene({ ownerless: true });
    await takeSeat();
    expect((await stored()).managedFields.map(({ manager }) => manager)).toContain('usher');
  });

  it.for(['before', 'after'])('stay for whoever applies on the server side, %s the first grant', async (when) => {
    const { stored, takeSeat, apply } = await scene();
    if (when === 'after') await takeSeat();
    await apply({ tier: 'gold', note: 'old' });
    await takeSeat();
    await apply({ tier: 'silver' });
    expect((await stored()).labels).toEqual({ 'agones.dev/fleet': 'arena', tier: 'silver' });
  });

  // kubectl would take that manager's fields for its own, and remove all that its file leaves out: the status too.
  it.for(['before', 'after'])(
    'give before-first-apply nothing after a plain apply, %s the first grant',
    async (when) => {
      const { stored, takeSeat, apply, applyOnClient } = await scene();
      for (const step of when === 'before' ? [applyOnClient, takeSeat] : [takeSeat, applyOnClient]) await step();
      await until('tracking', async () => (await stored()).managedFields);
      await apply({ tier: 'gold' });
      const managers = (await stored()).managedFields.map(({ manager }) => manager);
      expect(managers).toContain('usher');
      expect(managers).not.toContain('before-first-apply');
    },
  );
});
