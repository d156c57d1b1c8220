import type { V1DaemonSet, V1NodeList, V1Pod } from '../store/kubernetes/stock-objects.js';
import { portOf } from '../join/member.js';
import { messageOf } from '../protocol/errors.js';
import { error, ok, orOk, warning, type Check, type Finding } from './findings.js';
import { isReady, type Install } from './install.js';

const ASK_MS = 10_000;

async function whyNotReady({ member }: Install, pod: V1Pod): Promise<string> {
  const { phase = 'Pending', containerStatuses: [container] = [], conditions = [] } = pod.status ?? {};
  const held =
    container?.state?.waiting ?? conditions.find(({ type, status }) => type === 'PodScheduled' && status === 'False');
  if (held) return [held.reason, held.message].filter(Boolean).join(': ');
  if (phase !== 'Running') return `it is ${phase}`;
  const ask = async (address: string) =>
    (await fetch(`http://${address}/ready`, { signal: AbortSignal.timeout(ASK_MS) })).text();
  return (await member.through(pod, portOf(pod.spec, 'metrics') ?? 0, ask).catch(messageOf)).trim();
}

export const checkPods: Check = async function* (install) {
  const { member, release, pods, name } = install;
  const issuers = await member.list<V1Pod>('/api/v1', 'pods', 'issuer', release);
  const problems: Finding[] = [];
  if (pods.length === 0)
    problems.push(error('Usher has no Pod', `Run ${install.kubectl(`describe deployment ${name}`)}.`));
  for (const pod of [...pods, ...issuers].filter((each) => !isReady(each) && !each.metadata?.deletionTimestamp)) {
    const podName = pod.metadata?.name ?? '';
    const advice = `If it has had time to start, run ${install.kubectl(`describe pod ${podName}`)}, and read its log.`;
    problems.push(error(`${podName} is not ready: ${await whyNotReady(install, pod)}`, advice));
  }
  yield* orOk(problems, `every Pod is ready, ${pods.length} of them allocators`);
  if (install.isOn('DRAIN'))
    yield warning('this cluster is draining, and opens no Ready server', 'Set allocator.drain=false to use it again.');
};

export const checkService: Check = async function* ({ member, deployment, pods }) {
  const service = await member.serviceOf(deployment);
  const { selector = {}, type } = service?.spec ?? {};
  const name = service?.metadata?.name ?? '';
  const isSelected = ({ metadata }: V1Pod) =>
    Object.entries(selector).every(([key, value]) => metadata?.labels?.[key] === value);
  const advice = 'Run "helm upgrade" with your values, and --force-conflicts under Helm 4, to put it back.';
  if (!service) yield error("no Service of the chart leads to Usher's port", advice);
  else if (pods.length > 0 && !pods.some(isSelected))
    yield error(`the Service ${name} selects none of Usher's Pods`, advice);
  else if (type === 'LoadBalancer' && !service.status?.loadBalancer?.ingress?.length)
    yield warning(
      `the Service ${name} has no outside address`,
      'If every caller is in the cluster, set allocator.service.serviceType=ClusterIP. Otherwise read the Events of the Service.',
    );
  else yield ok(`the Service ${name} leads to Usher's Pods`);
};

/** A game with the relay cannot start on a Node that has no agent. */
export const checkAgents: Check = async function* (install) {
  const agents = await install.member.list<V1DaemonSet>('/apis/apps/v1', 'daemonsets', 'agent', install.release);
  if (agents.length === 0) return;
  const problems = agents.flatMap(({ metadata, status }) => {
    const [name, lacking] = [metadata?.name ?? '', (status?.desiredNumberScheduled ?? 0) - (status?.numberReady ?? 0)];
    return lacking > 0
      ? error(`${name} is not ready on ${lacking} Nodes`, `Run ${install.kubectl(`describe daemonset ${name}`)}.`)
      : [];
  });
  const windows = await install.member.read<V1NodeList>(
    '/api/v1/nodes?limit=1&labelSelector=kubernetes.io/os%3Dwindows',
    'Nodes',
  );
  if (windows?.items.length && !agents.some(({ spec }) => spec?.template.spec?.os?.name === 'windows'))
    problems.push(
      error('Windows Nodes have no agent', 'Use the images of a release, and set agent.windows.enabled=true.'),
    );
  yield* orOk(problems, 'the agent is ready on its Nodes');
};
