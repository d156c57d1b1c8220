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

  it('lifts a limit only if that is asked for by name', async () => {
    const [namespaces, clients] = [['default'], [{ commonName: 'last', namespaces: ['*'] }]];
    await helmOn(stage.cluster).install('limited', { allocator: { namespaces, clientPolicy: { clients } } }, UNCHECKED);
    await expect(upgrade('limited', { allocator: { namespaces } })).rejects.toThrow('let every client make every call');
    await expect(upgrade('limited', { remove: ['clientPolicy'] })).rejects.toThrow('give Usher every namespace');
    await upgrade('limited', { remove: ['namespaces'], allocator: { clientPolicy: { enabled: false } } });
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
