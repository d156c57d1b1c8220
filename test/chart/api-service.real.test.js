// What the switch for the APIService renders. test/issuer has what then happens on an API server.
import { describe, expect, it } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { findTool } from '../../scripts/tools.js';
import { envOf, helmOn, named, podIn } from '../support/helm.js';
import { createPki } from '../support/pki.js';
import { succeed, writeFiles } from '../support/processes.js';

const apiService = { enabled: true };
const { cert: tlsCert, key: tlsKey } = createPki().server;

describe("the chart's switch for the APIService", () => {
  // The two Helms take turns, which halves the renders.
  const [helm, helm3] = [helmOn(), helmOn(undefined, 'helm3')];

  it.each([
    ['generated certificates', helm, {}, true],
    ['an inline certificate', helm3, { generateTLS: false, tlsCert, tlsKey }, true],
    ['existing Secrets', helm, { tls: { existingSecret: 'mine', existingClientCASecret: 'theirs' } }, false],
    ['cert-manager', helm3, { tls: { certManager: { enabled: true } } }, false],
  ])('has the issuer keep a certificate for the port beside %s', async (_mode, tool, values, issuesForClients) => {
    const objects = await tool.objects({ allocator: { apiService, ...values } });
    const [allocator, issuer] = [podIn(objects, 'usher-allocator'), envOf(podIn(objects, 'usher-issuer'))];
    const { name } = allocator.volumes.find(({ secret }) => secret?.secretName === issuer.CONTROL_PLANE_SECRET);
    const { mountPath } = allocator.containers[0].volumeMounts.find((each) => each.name === name);
    expect(envOf(allocator)).toMatchObject({ CONTROL_PLANE_TLS_DIR: mountPath, APISERVICE_PORT: '8444' });
    expect(issuer.CONTROL_PLANE_NAMES.split(',')).toContain(`${issuer.APISERVICE_BACKEND}.usher.svc`);
    expect('CLIENT_SECRET' in issuer).toBe(issuesForClients);
    // It must get no right to a Secret of the user's, or of cert-manager's, that it did not need before.
    const [{ resourceNames }] = named(objects, 'Role', 'usher-issuer-usher').rules;
    expect(resourceNames.some((each) => !each.startsWith('usher-control-plane'))).toBe(issuesForClients);
  });

  it('renders the same every time, with a Service and a way through the NetworkPolicy', async () => {
    const apiServerFrom = [{ ipBlock: { cidr: '192.0.2.0/28' } }];
    const allocator = {
      apiService: { ...apiService, targetPort: 10250 },
      service: { clusterIP: 'None' },
      networkPolicy: { enabled: true, from: [{ podSelector: {} }], apiServerFrom },
    };
    const objects = await helm.objects({ allocator });
    expect(await helm3.objects({ allocator })).toEqual(objects);
    // Applying a render must never change where the APIService leads, or its caBundle.
    expect(objects.filter(({ kind }) => ['APIService', 'Secret'].includes(kind))).toEqual([]);
    expect(named(objects, 'Service', 'usher-control-plane').spec).toEqual({
      type: 'ClusterIP',
      selector: named(objects, 'Service', 'usher-allocator').spec.selector,
      ports: [{ name: 'apiservice', protocol: 'TCP', port: 443, targetPort: 'apiservice' }],
    });
    expect(podIn(objects, 'usher-allocator').containers[0].ports).toContainEqual({
      name: 'apiservice',
      containerPort: 10250,
    });
    expect(named(objects, 'NetworkPolicy', 'usher-allocator').spec.ingress).toContainEqual({
      ports: [{ port: 10250 }],
      from: apiServerFrom,
    });
  });

  it('loses no right when Kustomize puts every object into its namespace', async () => {
    const rendered = await helm.template({ allocator: { apiService } });
    const dir = writeFiles({
      'rendered.yaml': rendered,
      'kustomization.yaml': 'namespace: usher\nresources: [rendered.yaml]',
    });
    const rightsIn = (text) =>
      parseAllDocuments(text)
        .flatMap((each) => each.toJS() ?? [])
        .filter(({ kind }) => /Role(Binding)?$/.test(kind));
    expect(new Set(rightsIn(await succeed(findTool('kubectl'), ['kustomize', dir])))).toEqual(
      new Set(rightsIn(rendered)),
    );
  });

  it("runs on the nodes' own network, and still resolves the cluster's names", async () => {
    expect(
      podIn(await helm.objects({ allocator: { apiService, hostNetwork: true } }), 'usher-allocator'),
    ).toMatchObject({
      hostNetwork: true,
      dnsPolicy: 'ClusterFirstWithHostNet',
    });
  });

  it("renders the APIService's owner, with no rights, where the user writes the Roles", async () => {
    const objects = await helm.objects({ rbac: { create: false }, allocator: { apiService } });
    const roles = objects.filter(({ apiVersion }) => apiVersion.startsWith('rbac.'));
    expect(roles.map(({ metadata, rules }) => [metadata.name, rules])).toEqual([
      [envOf(podIn(objects, 'usher-issuer')).APISERVICE_OWNER_ROLE, undefined],
    ]);
  });

  it.each([
    [{ apiService: { ...apiService, targetPort: 8443 } }, 'already another targetPort'],
    [{ apiService, env: [{ name: 'APISERVICE_PORT', value: '1' }] }, 'Set allocator.apiService.targetPort'],
    [{ apiService, replicas: 0 }, 'without Pods'],
  ])('refuses %j', async (allocator, reason) => {
    expect(await helm3.refusal({ allocator })).toContain(reason);
  });
});
