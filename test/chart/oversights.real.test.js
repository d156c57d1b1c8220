// Values that are blank, empty or left out, where that would let more in.
import { describe, expect, it } from 'vitest';
import { helmOn, named, UNCHECKED } from '../support/helm.js';
import { caWithSharedKey } from '../support/pki.js';
import { base64 } from '../support/policies.js';
import { useControlPlane } from '../support/scene.js';

const policy = (more) => ({ networkPolicy: { enabled: true, from: [{ podSelector: {} }], ...more } });

describe.each(['helm', 'helm3'])('%s', (tool) => {
  it.each([
    [{ namespaces: null }, 'namespaces'],
    [{ clientPolicy: { clients: null } }, 'clients'],
    [{ multiCluster: { secretNames: null } }, 'secretNames'],
    [{ service: { loadBalancerSourceRanges: null } }, 'loadBalancerSourceRanges'],
    [{ multiCluster: { enabled: true, secretNames: [''] } }, 'secretNames'],
    [{ clientPolicy: null }, 'clientPolicy'],
    [{ hostNetwork: true, disableMTLS: true }, 'needs mTLS'],
    [policy({ enabled: null }), 'networkPolicy.enabled is blank'],
    [policy({ from: [{ namespaceSelector: { matchLabels: { name: null } } }] }), 'matchLabels'],
    [policy({ from: [] }), 'networkPolicy.from is empty'],
    [policy({ from: null }), 'from'],
    [policy({ from: [{ namespaceSelector: { matchLabels: null } }] }), 'matchLabels'],
    [policy({ from: [{ podSelector: { app: 'matchmaker' } }] }), 'podSelector'],
    [{ ...policy({ apiServerFrom: [] }), apiService: { enabled: true } }, 'apiServerFrom is empty'],
    [{ ...policy(), hostNetwork: true }, 'would hold nobody out'],
  ])('refuses %j', async (allocator, reason) => {
    expect(await helmOn(undefined, tool).refusal({ allocator })).toContain(reason);
  });
});

it("opens the API to anyone for '*'", async () => {
  const objects = await helmOn().objects({ allocator: policy({ from: ['*'] }) });
  expect(named(objects, 'NetworkPolicy', 'usher-allocator').spec.ingress[0]).toEqual({ ports: [{ port: 8443 }] });
});

describe('an upgrade', () => {
  const stage = useControlPlane();
  const upgrade = (namespace, values) =>
    helmOn(stage.cluster).upgrade(namespace, values, '--dry-run=server', UNCHECKED);

  it('lifts a limit only if that is asked for by name, and once', async () => {
    const helm = helmOn(stage.cluster);
    const allocator = {
      ...policy(),
      namespaces: ['default'],
      clientPolicy: { clients: [{ commonName: 'last', namespaces: ['*'] }] },
      service: { loadBalancerSourceRanges: ['192.0.2.0/24'] },
      tls: { existingSecret: 'mine', existingClientCASecret: 'theirs' },
    };
    await helm.install('limited', { allocator }, UNCHECKED);
    const all = 'remove={clientPolicy,namespaces,networkPolicy,serverCertificate,serviceLimits}';
    await expect(upgrade('limited', { allocator: { replicas: 2 } })).rejects.toThrow(all);
    await expect(upgrade('limited', { fullnameOverride: 'renamed' })).rejects.toThrow('clientPolicy,namespaces');
    await upgrade('limited', { allocator: { ...allocator, clientPolicy: { enabled: false } } });

    const wider = { remove: ['namespaces'], allocator: { ...allocator, namespaces: [] } };
    await helm.upgrade('limited', wider, UNCHECKED);
    await helm.upgrade('limited', { ...wider, allocator }, UNCHECKED);
    await expect(upgrade('limited', wider)).rejects.toThrow('counts once');
  });

  it("swaps cert-manager's CA only with an overlap", async () => {
    const [old, next] = ['old', 'new'].map((name) => caWithSharedKey(name).cert);
    await helmOn(stage.cluster).install('managed', {}, UNCHECKED);
    for (const [name, data] of Object.entries({
      'usher-allocator-tls': { 'ca.crt': base64(old) },
      swapped: { 'tls.crt': base64(next) },
      both: { 'tls.crt': base64(next + old) },
    }))
      await stage.cluster.must('POST', '/api/v1/namespaces/managed/secrets', { metadata: { name }, data });
    const moveTo = (existingCASecret) =>
      upgrade('managed', { allocator: { tls: { existingCASecret, certManager: { enabled: true } } } });
    await expect(moveTo('swapped')).rejects.toThrow('every running client would be refused');
    // The chart has let it pass, and cert-manager is not installed here.
    await expect(moveTo('both')).rejects.toThrow('no matches for kind');
  });
});
