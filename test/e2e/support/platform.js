// What every test file stands on: the GameServer CRD, the node agent, and Agones if its chart was given.
import path from 'node:path';
import { CHART } from '../../support/helm.js';
import { createPki } from '../../support/pki.js';
import {
  createNamespace,
  flags,
  helm,
  installUsher,
  kubectl,
  removeNamespace,
  tryKubectl,
  valuesFile,
} from './cluster.js';
import { AGENT_NAMESPACE, AGONES_NAMESPACE, GAME_NAMESPACES, prepareGameNamespace } from './games.js';

const CRD_FILES = ['gameserver', 'policy'].map((name) => `--filename=${path.join(CHART, 'files', `${name}-crd.yaml`)}`);

function agonesValues(pki) {
  const part = { replicas: 1, persistentLogs: false, resources: { requests: { cpu: '100m' } } };
  return {
    gameservers: { namespaces: Object.values(GAME_NAMESPACES) },
    agones: {
      cloudProduct: 'generic',
      crds: { cleanupOnDelete: false },
      ping: { install: false },
      controller: part,
      extensions: part,
      // As docs/migrating.md and docs/agent.md say.
      image: {
        registry: flags.registry,
        allocator: { name: 'usher', tag: flags.tag },
        ...(!flags.agonesSidecar && { sdk: { name: 'usher-relay', tag: flags.tag } }),
      },
      allocator: {
        replicas: 2,
        resources: { requests: { cpu: '50m' } },
        service: { serviceType: 'ClusterIP' },
        generateTLS: false,
        tlsCert: pki.server.cert,
        tlsKey: pki.server.key,
      },
    },
  };
}

async function setUp(project, undo) {
  const namespace = async (name, options) => {
    await createNamespace(name, options);
    undo.push(() => removeNamespace(name));
  };
  if ((await tryKubectl('get', 'crd', 'gameservers.agones.dev')).code === 0) {
    throw new Error('This cluster already has the GameServer CRD. The suite needs a cluster without Agones or Usher.');
  }
  if (flags.agonesChart) {
    await namespace(AGONES_NAMESPACE);
    undo.push(() => helm('uninstall', 'agones', '-n', AGONES_NAMESPACE, '--ignore-not-found'));
  } else {
    await kubectl('create', ...CRD_FILES);
    undo.push(() => kubectl('delete', ...CRD_FILES));
  }
  for (const name of Object.values(GAME_NAMESPACES)) {
    await namespace(name);
    await prepareGameNamespace(name);
  }
  if (flags.agonesChart) {
    const pki = createPki();
    project.provide('agonesServerCa', pki.ca.cert);
    const options = ['--server-side=false', '--wait=legacy', '--values', valuesFile(agonesValues(pki))];
    await helm('install', 'agones', flags.agonesChart, '-n', AGONES_NAMESPACE, ...options);
  }
  await namespace(AGENT_NAMESPACE, { isRestricted: true });
  await installUsher(AGENT_NAMESPACE, {
    allocator: { replicas: 1, service: { serviceType: 'ClusterIP' } },
    agent: { enabled: true, standalone: !flags.agonesChart },
  });
  for (const workload of ['daemonset/usher-agent', 'deployment/usher-allocator']) {
    await kubectl('rollout', 'status', '-n', AGENT_NAMESPACE, workload, '--timeout=180s');
  }
}

export default async function setup(project) {
  const undo = [];
  // The local node is thrown away whole.
  const tearDown = async () => {
    if (flags.context) for (const step of undo.reverse()) await step();
  };
  await setUp(project, undo).catch(async (error) => {
    await tearDown();
    throw error;
  });
  return tearDown;
}
