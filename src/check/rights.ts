import type { V1FlowSchema, V1PriorityLevelConfiguration } from '../store/kubernetes/stock-objects.js';
import { LEDGER_ANNOTATION } from '../ledger/ledger-format.js';
import { describeReply } from '../store/kubernetes/client/api-exchange.js';
import { serversPath } from '../store/kubernetes/game-server-json.js';
import { UNUSED_NAME, type KubernetesObject } from '../store/kubernetes/objects.js';
import { error, ok, orOk, warning, type Check, type Finding } from './findings.js';
import { placeOf, type Install } from './install.js';

const FLOW_CONTROL = '/apis/flowcontrol.apiserver.k8s.io/v1';
const WATCH = ['list', 'watch'];
const NAMESPACES_TRIED = 20;

interface Need {
  readonly group: string;
  readonly resource: string;
  readonly verbs: readonly string[];
  /** Where, if not in each namespace that it serves. */
  readonly namespace?: string;
  /** What is lost. Without this, Usher cannot work. */
  readonly loss?: string;
}

const NEEDS: readonly Need[] = [
  { group: 'agones.dev', resource: 'gameservers', verbs: ['get', ...WATCH, 'patch'] },
  { group: 'agones.dev', resource: 'fleets', verbs: WATCH, loss: "Fleets' annotations end no server" },
  { group: 'agones.dev', resource: 'gameserversets', verbs: WATCH, loss: 'usher-prefer-newest is refused' },
  { group: '', resource: 'events', verbs: ['create'], loss: 'it leaves no Events' },
  { group: '', resource: 'nodes', verbs: WATCH, namespace: '', loss: 'servers on dead Nodes are handed out' },
  {
    group: 'coordination.k8s.io',
    resource: 'leases',
    verbs: WATCH,
    namespace: 'kube-node-lease',
    loss: 'grants can lapse on a Node that is cut off',
  },
];
const POLICIES: Need = { group: 'multicluster.agones.dev', resource: 'gameserverallocationpolicies', verbs: WATCH };

async function lackOf(install: Install, { group, resource, verbs, loss }: Need, namespace: string): Promise<Finding[]> {
  const allowed = await Promise.all(verbs.map((verb) => install.may({ group, resource, verb, namespace })));
  const lacking = verbs.filter((_verb, at) => !allowed[at]);
  if (lacking.length === 0) return [];
  const message = `Usher may not ${lacking.join(' or ')} ${resource}${namespace && ` in ${namespace}`}`;
  const advice = `Grant that to ${install.account.user}. With rbac.create and allocator.readNodes on, "helm upgrade --reuse-values" restores the chart's roles and bindings.`;
  return [loss ? warning(`${message}, so ${loss}`, advice) : error(message, advice)];
}

export const checkRights: Check = async function* (install) {
  const problems: Finding[] = [];
  const served = install.namespaces.length > 0 ? install.namespaces : [''];
  for (const need of install.isOn('DISABLE_MULTI_CLUSTER') ? NEEDS : [...NEEDS, POLICIES]) {
    for (const namespace of need.namespace === undefined ? served : [need.namespace])
      problems.push(...(await lackOf(install, need, namespace)));
  }
  yield* orOk(problems, 'Usher has every right that it uses');
};

/** Admission webhooks and policies see a dry run as they would a grant. */
export const checkWrites: Check = async function* (install) {
  for (const namespace of (await install.gameNamespaces()).slice(0, NAMESPACES_TRIED)) {
    const page = await install.member.read<{ items: KubernetesObject[] }>(
      `${serversPath(namespace)}?limit=1`,
      'GameServers',
    );
    const [server] = page?.items ?? [];
    if (!server) continue;
    const reply = await install.asUsher({
      method: 'PATCH',
      path: `${serversPath(namespace, server.metadata.name)}?dryRun=All`,
      contentType: 'application/merge-patch+json',
      body: JSON.stringify({
        metadata: { annotations: { [LEDGER_ANNOTATION]: UNUSED_NAME } },
        status: { state: 'Allocated' },
      }),
    });
    // It ended meanwhile.
    if (reply.status === 404) continue;
    const what = `a dry run of a write to ${placeOf(server)}`;
    if (reply.status !== 200)
      yield error(`${what} is refused: ${describeReply(reply)}`, `Let ${install.account.user} patch GameServers.`);
    else if ((JSON.parse(reply.text) as KubernetesObject).metadata.annotations?.[LEDGER_ANNOTATION] !== UNUSED_NAME)
      yield error(
        `${what} loses the annotation ${LEDGER_ANNOTATION}, so keys do not hold`,
        'Find the admission webhook or policy that removes annotations, and exempt usher.dev/.',
      );
    else yield ok(`${what} is accepted whole`);
  }
};

/** The API server says in each reply which level the request fell under. */
export const checkFlowControl: Check = async function* (install) {
  const [namespace] = await install.gameNamespaces();
  const { priorityLevel } = await install.asUsher({ method: 'GET', path: serversPath(namespace, UNUSED_NAME) });
  const levels = await install.list<V1PriorityLevelConfiguration>(FLOW_CONTROL, 'prioritylevelconfigurations');
  const schemas = await install.list<V1FlowSchema>(FLOW_CONTROL, 'flowschemas');
  const level = levels.find(({ metadata }) => metadata?.uid === priorityLevel)?.metadata?.name ?? 'no level';
  const own = schemas
    .filter(({ metadata }) => metadata?.name?.endsWith(`-${install.release.namespace}`) === true)
    .filter(({ metadata }) => metadata?.labels?.['app.kubernetes.io/instance'] === install.release.name);
  const levelsOfOwn = own.map(({ spec }) => spec?.priorityLevelConfiguration.name);
  const restore = 'Run "helm upgrade" with allocator.flowControl.enabled=true.';
  const lost = levelsOfOwn.find((name) => !levels.some(({ metadata }) => metadata?.name === name));
  const shared = `Usher's requests fall under ${level}, where other programs can starve them`;
  if (lost) yield error(`the PriorityLevelConfiguration ${lost} is missing`, restore);
  else if (own.length === 0) yield warning(shared, restore);
  else if (!levelsOfOwn.includes(level))
    yield error(
      shared,
      "Another FlowSchema matches first. Give it a matchingPrecedence above 850, or leave Usher's ServiceAccount out of it.",
    );
  else if (install.setting('APISERVICE_PORT') && own.length < 2)
    yield error('GameServerAllocations have no FlowSchema of their own', restore);
  else yield ok(`Usher's requests fall under its own level, ${level}`);
};
