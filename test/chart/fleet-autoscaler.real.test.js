// What the switch for the autoscaler webhook renders. test/e2e runs it under the Agones controller.
import { describe, expect, it } from 'vitest';
import { envOf, helmOn, named, podIn } from '../support/helm.js';

const fleetAutoscaler = { enabled: true };
const envIn = (objects, deployment) => envOf(podIn(objects, deployment));
const callersByPort = (objects) =>
  Object.fromEntries(
    named(objects, 'NetworkPolicy', 'usher-allocator').spec.ingress.flatMap(({ ports, from = 'anyone' }) =>
      ports.map(({ port }) => [port, from]),
    ),
  );
const controllerIn = (namespace) => ({
  namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': namespace } },
  podSelector: { matchLabels: { 'agones.dev/role': 'controller' } },
});

describe("the chart's switch for the autoscaler webhook", () => {
  const [helm, helm3] = [helmOn(), helmOn(undefined, 'helm3')];

  it('serves it, and neither opens nor closes another port', async () => {
    const objects = await helm.objects({ allocator: { fleetAutoscaler } });
    const { selector } = named(objects, 'Service', 'usher-allocator').spec;
    expect(envIn(objects, 'usher-allocator')).toMatchObject({
      AUTOSCALER_PORT: '8445',
      DEMAND_PORT: '8446',
      DEMAND_ADDRESSES: 'usher-replicas.usher.svc.cluster.local',
    });
    expect(named(objects, 'Service', 'usher-replicas').spec).toMatchObject({ clusterIP: 'None', selector });
    expect(named(objects, 'Service', 'usher-control-plane').spec.ports).toEqual([
      { name: 'autoscaler', protocol: 'TCP', port: 8000, targetPort: 'autoscaler' },
    ]);
    // Agones dials this name.
    expect(envIn(objects, 'usher-issuer').CONTROL_PLANE_NAMES.split(',')).toContain('usher-control-plane.usher.svc');
    expect(envIn(objects, 'usher-issuer')).not.toHaveProperty('APISERVICE_BACKEND');
    expect(objects.filter(({ kind }) => kind === 'NetworkPolicy')).toEqual([]);
  });

  it('joins the NetworkPolicy for the API, and the Service of the APIService', async () => {
    const from = [{ podSelector: {} }];
    const allocator = {
      fleetAutoscaler: { ...fleetAutoscaler, agonesNamespace: 'agones', targetPort: 9000 },
      apiService: { enabled: true },
      disableMTLS: true,
      networkPolicy: { enabled: true, from },
    };
    const objects = await helm3.objects({ allocator, monitoring: { from } });
    expect(callersByPort(objects)).toEqual({
      8080: from,
      8443: from,
      8444: 'anyone',
      8446: [{ podSelector: { matchLabels: named(objects, 'Service', 'usher-allocator').spec.selector } }],
      9000: [controllerIn('agones')],
    });
    expect(named(objects, 'Service', 'usher-control-plane').spec.ports.map(({ port }) => port)).toEqual([443, 8000]);
  });

  it.each([[{ fleetAutoscaler: { ...fleetAutoscaler, demandPort: 8445 } }, 'already another targetPort']])(
    'refuses %j',
    async (allocator, reason) => {
      expect(await helm3.refusal({ allocator })).toContain(reason);
    },
  );
});
