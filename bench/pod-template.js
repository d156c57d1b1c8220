// A Pod template as large as studios' are: about 6 KB, against a few hundred bytes in the other workloads.
import { times } from '../test/support/processes.js';

const VOLUMES = ['config', 'credentials', 'logs', 'replays', 'scratch'];
const amounts = (cpu, memory) => ({ cpu, memory });
const fromField = (name, fieldPath) => ({ name, valueFrom: { fieldRef: { apiVersion: 'v1', fieldPath } } });
const fromSecret = (key) => ({ name: key.toUpperCase(), valueFrom: { secretKeyRef: { name: 'backend', key } } });

const container = (name, variables) => ({
  name,
  image: `example.com/studio/${name}@sha256:${'7c'.repeat(32)}`,
  args: times(6, (index) => `--option-${index}=a-value-of-ordinary-length`),
  env: [
    ...times(variables, (index) => ({ name: `GAME_SETTING_${index}`, value: `https://example.com/service/${index}` })),
    fromField('POD_NAME', 'metadata.name'),
    fromField('NODE_NAME', 'spec.nodeName'),
    ...['api_key', 'telemetry_key'].map(fromSecret),
  ],
  resources: { requests: amounts('500m', '512Mi'), limits: amounts('1', '1Gi') },
  securityContext: { runAsNonRoot: true, allowPrivilegeEscalation: false, capabilities: { drop: ['ALL'] } },
  volumeMounts: VOLUMES.map((volume) => ({ name: volume, mountPath: `/var/game/${volume}` })),
});

const pool = { key: 'example.com/pool', operator: 'In', values: ['games', 'games-spot'] };

export const REAL_TEMPLATE = {
  metadata: { labels: { app: 'arena', team: 'online' }, annotations: { 'prometheus.io/scrape': 'true' } },
  spec: {
    initContainers: [container('fetch-maps', 2)],
    containers: [container('game', 20), container('log-shipper', 4)],
    volumes: VOLUMES.map((name) => ({ name, emptyDir: { sizeLimit: '1Gi' } })),
    tolerations: [{ key: pool.key, operator: 'Exists', effect: 'NoExecute' }],
    affinity: {
      nodeAffinity: {
        requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [{ matchExpressions: [pool] }] },
      },
    },
  },
};
