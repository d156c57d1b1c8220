// exporter.js NAME,NAME... HOSTS_FILE...: stands in for a multi-cluster Services controller. It installs the kind
// ServiceExport in each context, and gives every exported Service a name with all clusters' ready Pods. As with a real
// one, a cluster's addresses stay while it cannot be asked.
import fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { NamedObject } from '../../../dist/issuer/objects.js';
import { Member } from '../../../dist/join/member.js';

const [group, version, plural] = ['multicluster.x-k8s.io', 'v1beta1', 'serviceexports'];
const LAG_MS = 2000;
const LONGEST_RUN_MS = 6 * 3_600_000;

const [contexts, ...files] = process.argv.slice(2);
const clusters = await Promise.all(contexts.split(',').map((context) => Member.open(process.env.KUBECONFIG, context)));

for (const { api } of clusters) {
  const name = `${plural}.${group}`;
  await new NamedObject(api, `/apis/apiextensions.k8s.io/v1/customresourcedefinitions/${name}`, name).create({
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name },
    spec: {
      group,
      scope: 'Namespaced',
      names: { kind: 'ServiceExport', plural },
      versions: [{ name: version, served: true, storage: true, schema: { openAPIV3Schema: { type: 'object' } } }],
    },
  });
}

async function recordsOf(cluster) {
  const list = async (path) => (await cluster.read(`/apis/${path}`, path)).items;
  const exported = (await list(`${group}/${version}/${plural}`)).map(({ metadata: m }) => `${m.name}.${m.namespace}`);
  return (await list('discovery.k8s.io/v1/endpointslices')).flatMap(({ metadata, endpoints }) => {
    const service = `${metadata.labels['kubernetes.io/service-name']}.${metadata.namespace}`;
    const ready = exported.includes(service) ? (endpoints ?? []).filter(({ conditions }) => conditions.ready) : [];
    return ready.map(({ addresses: [ip] }) => `${ip} ${service}.svc.clusterset.local\n`);
  });
}

const records = clusters.map(() => []);
while (performance.now() < LONGEST_RUN_MS) {
  for (const [at, cluster] of clusters.entries()) records[at] = await recordsOf(cluster).catch(() => records[at]);
  await sleep(LAG_MS);
  for (const file of files) {
    fs.writeFileSync(`${file}.new`, records.flat().join(''));
    fs.renameSync(`${file}.new`, file);
  }
}
