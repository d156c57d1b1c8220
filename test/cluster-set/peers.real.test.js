import { describe, expect, it } from 'vitest';
import { UsherClient } from '#client';
import { setAddresses } from '../../dist/app/settings/server-settings.js';
import { inSet, restOf } from '../support/cluster-set.js';
import { caWithSharedKey, createPki, mountSecret } from '../support/pki.js';
import { freePort, writeFiles } from '../support/processes.js';
import { codeOf, settle } from '../support/replica.js';
import { useControlPlane } from '../support/scene.js';

const VOUCH = { 'usher-forwarded-for': Buffer.from('{"address":"","user":"anyone"}').toString('base64url') };

describe('who counts as a peer', () => {
  const stage = useControlPlane();
  const partner = createPki([], caWithSharedKey('partner'));

  /** A replica that trusts two parties' CAs, with a policy that names neither's peer. */
  async function start(env) {
    const { request } = await stage.fleet(3);
    const policy = JSON.stringify({ clients: [{ commonName: 'matchmaker', namespaces: ['*'] }] });
    const CLIENT_POLICY_FILE = `${writeFiles({ 'policy.json': policy })}/policy.json`;
    const CLIENT_CA_DIR = mountSecret({ 'own.crt': stage.cluster.pki.ca.cert, 'partner.crt': partner.ca.cert });
    const pod = await stage.replica({ env: { CLIENT_POLICY_FILE, CLIENT_CA_DIR, ...env } });
    const vouch = (pki) => {
      const tls = { ...pki.issueClient('usher-peer'), ca: stage.cluster.pki.ca.cert };
      return restOf({ ...pod, tls })('/gameserverallocation', request, VOUCH);
    };
    return { vouch };
  }

  async function aloneInSet() {
    const port = await freePort();
    return { ...inSet(stage.cluster.pki, [`127.0.0.1:${port}`]), GRPC_PORT: port };
  }

  it('is nobody without a set', async () => {
    const { vouch } = await start();
    expect(await vouch(stage.cluster.pki)).toMatchObject({
      status: 403,
      json: { message: expect.stringContaining('client "usher-peer" may not use') },
    });
  });

  it("is not a client of that name from another party's CA", async () => {
    const { vouch } = await start(await aloneInSet());
    expect([await vouch(stage.cluster.pki), await vouch(partner)]).toMatchObject([
      { status: 200 },
      { status: 403, json: { message: expect.stringContaining('CLUSTER_SET_PEER_CAS') } },
    ]);
  });

  it("alone gets in at the peers' port, which the other clusters dial", async () => {
    const { pki } = stage.cluster;
    const [{ request }, port] = [await stage.fleet(1), await freePort()];
    const env = { ...inSet(pki, ['127.0.0.1']), CLUSTER_SET_PEER_PORT: port };
    const pod = await stage.replica({ env });
    const call = async (client) => {
      const usher = new UsherClient({ address: `127.0.0.1:${port}`, tls: client, maxAttempts: 1, timeoutMs: 2000 });
      return codeOf(await settle(usher.dryRun(request)).finally(() => usher.close()));
    };
    expect([await call(pki.issueClient('usher-peer')), await call(pki.client)]).toEqual(['OK', 'UNAVAILABLE']);
    expect(JSON.stringify(pod.logs())).toContain('is not a peer');
    expect(setAddresses({ CLUSTER_SET: ['a.test', 'b.test:1'], CLUSTER_SET_PEER_PORT: 2 })).toEqual([
      'a.test:2',
      'b.test:1',
    ]);
  });

  it('is one from a CA that the setting names', async () => {
    const { vouch } = await start({ ...(await aloneInSet()), CLUSTER_SET_PEER_CAS: 'partner.crt' });
    expect([await vouch(stage.cluster.pki), await vouch(partner)]).toMatchObject([{ status: 200 }, { status: 200 }]);
  });
});
