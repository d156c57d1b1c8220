// Dry runs through each API, by the way that callers take.
import { once } from 'node:events';
import http, { type IncomingMessage } from 'node:http';
import https from 'node:https';
import { text } from 'node:stream/consumers';
import { GROUP_VERSION, KIND } from '../input/manifest/allocation-schema.js';
import { HAND_OVER, HAND_OVER_FAILED, holderOf, NAME, type Stored } from '../issuer/api-service.js';
import { OPERATOR_SECRET, TIMEOUT_MS } from '../issuer/objects.js';
import { anyNameOn } from '../join/check.js';
import { portOf } from '../join/member.js';
import { ROUTES } from '../protocol/calls.js';
import { messageOf, UsherError } from '../protocol/errors.js';
import { UsherClient } from '../remote/index.js';
import { describeReply } from '../store/kubernetes/client/api-exchange.js';
import { pathOf, UNUSED_NAME } from '../store/kubernetes/objects.js';
import { error, ok, unknown, warning, type Check, type Finding } from './findings.js';
import { isReady, type Install } from './install.js';

type Tls = Record<'ca' | 'cert' | 'key' | 'serverName', string | undefined> | false;

const NO_IDENTITY =
  'Name operator in allocator.clients, with the calls DryRun and GetCapacity. Or set USHER_TOKEN to a token that may make them.';

/** The operator's certificate, or else the matchmaker's. */
async function tlsOf(install: Install): Promise<Tls> {
  if (install.isOn('DISABLE_TLS')) return false;
  const { member, template, release, name } = install;
  const server = await member.filesIn(template, 'tls');
  const secret = template.metadata?.annotations?.[OPERATOR_SECRET] ?? `${name}-client`;
  const own = install.token ? undefined : (await member.secrets.read(release.namespace, secret)).files;
  const serverName = anyNameOn(server['tls.crt']);
  return { ca: server['tls.crt'], cert: own?.['tls.crt'], key: own?.['tls.key'], serverName };
}

/** Reaches a port of a ready Pod. Rejects if there is none, or no way to be let in. */
async function calling<T>(install: Install, port: number, use: (address: string, tls: Tls) => Promise<T>): Promise<T> {
  const [pod, tls] = [install.pods.find(isReady), await tlsOf(install)];
  if (!pod) throw new Error('no Pod is ready');
  if (install.hasMtls && tls && !tls.cert && !install.token)
    throw new UsherError('UNAUTHENTICATED', 'the chart issues no client certificate here');
  return install.member.through(pod, port, (address) => use(address, tls));
}

export const withClient = <T>(install: Install, use: (client: UsherClient) => Promise<T>): Promise<T> =>
  calling(install, portOf(install.template.spec, 'grpc') ?? 0, async (address, tls) => {
    const client = new UsherClient({ address, tls, token: install.token, waitForReady: false, timeoutMs: TIMEOUT_MS });
    return use(client).finally(() => client.close());
  });

async function dryRunOverRest(address: string, tls: Tls, namespace: string, token: string | undefined): Promise<void> {
  const [method, path] = ROUTES.DryRun;
  const options = {
    method,
    agent: false,
    signal: AbortSignal.timeout(TIMEOUT_MS),
    headers: token ? { authorization: `Bearer ${token}` } : {},
  };
  const request = tls
    ? https.request(`https://${address}${path}`, {
        ...options,
        ...tls,
        servername: tls.serverName,
        allowPartialTrustChain: true,
      })
    : http.request(`http://${address}${path}`, options);
  const [response] = (await once(request.end(JSON.stringify({ namespace })), 'response')) as [IncomingMessage];
  const reply = { status: response.statusCode ?? 0, text: await text(response) };
  if (reply.status !== 200)
    throw new UsherError([401, 403].includes(reply.status) ? 'PERMISSION_DENIED' : 'UNKNOWN', describeReply(reply));
}

/** A refusal of this command's own identity says nothing about other callers. */
export function failureOf(what: string, thrown: unknown): Finding {
  if (!(thrown instanceof UsherError))
    return unknown(`${what} could not be made: ${messageOf(thrown)}`, 'Mend that, and run this again.');
  return ['PERMISSION_DENIED', 'UNAUTHENTICATED'].includes(thrown.code)
    ? unknown(`${what} could not be made: ${thrown.message}`, NO_IDENTITY)
    : error(`${what} fails: ${thrown.message}`, "Read the findings above, and then the Pods' logs.");
}

export const checkDryRuns: Check = async function* (install) {
  const [namespace] = await install.gameNamespaces();
  const [grpc, rest] = [Number(install.setting('GRPC_PORT')), Number(install.setting('HTTP_PORT'))];
  const outcomeOf = (api: string, call: Promise<unknown>) => {
    const what = `a dry run over ${api} in ${namespace}`;
    return call.then(() => ok(`${what} is answered`), failureOf.bind(null, what));
  };
  if (grpc > 0)
    yield await outcomeOf(
      'gRPC',
      withClient(install, (client) => client.dryRun({ namespace })),
    );
  if (rest > 0)
    yield await outcomeOf(
      'REST',
      calling(install, rest, (address, tls) => dryRunOverRest(address, tls, namespace, install.token)),
    );
};

/** Agones ignores dryRun, so the selector matches nothing, whoever answers. */
async function dryRunOverKubernetes(install: Install): Promise<Finding> {
  const [namespace] = await install.gameNamespaces();
  const reply = await install.member.api.request({
    method: 'POST',
    path: `${pathOf(`/apis/${GROUP_VERSION}`, 'gameserverallocations', namespace)}?dryRun=All`,
    contentType: 'application/json',
    body: JSON.stringify({
      apiVersion: GROUP_VERSION,
      kind: KIND,
      spec: { selectors: [{ matchLabels: { [UNUSED_NAME]: UNUSED_NAME } }] },
    }),
    timeoutMs: TIMEOUT_MS,
  });
  const what = `a dry run of a GameServerAllocation in ${namespace}`;
  if (reply.status === 403) throw new Error(describeReply(reply));
  return reply.status === 201
    ? ok(`Usher holds the APIService, and ${what} is answered`)
    : error(
        `${what} fails: ${describeReply(reply)}`,
        'Let the API server reach the Pods on allocator.apiService.targetPort.',
      );
}

export const checkApiService: Check = async function* (install) {
  const stored = await install.member.read<Stored>(
    `/apis/apiregistration.k8s.io/v1/apiservices/${NAME}`,
    'the APIService',
  );
  const [own, isOn] = [
    `${install.release.namespace}/${install.controlPlaneService}`,
    install.setting('APISERVICE_PORT'),
  ];
  const holder = stored && holderOf(stored);
  const outage = stored?.status?.conditions?.find(({ type, status }) => type === 'Available' && status !== 'True');
  const turnOn =
    'Set allocator.apiService.enabled=true, or give the APIService back to Agones as docs/migrating.md says.';
  if (isOn && !stored) yield error(`the APIService ${NAME} is missing`, "The issuer creates it. Read that Pod's log.");
  else if (isOn && holder !== own) {
    const failure = stored?.metadata.annotations?.[HAND_OVER_FAILED];
    yield error(
      `GameServerAllocations go to ${holder ?? ''}, and not to Usher${failure ? `. The last hand-over failed: ${failure}` : ''}`,
      `To hand them over, run "kubectl annotate apiservice ${NAME} ${HAND_OVER}=${own}".`,
    );
  } else if (holder === own && !isOn) yield error('the APIService leads to Usher, which does not serve it', turnOn);
  else if (outage)
    yield error(
      `the APIService leads to ${holder ?? ''}, which does not answer: ${outage.message ?? ''}`,
      'Bring its Pods back, and let the API server reach them. Until then, no namespace can finish being deleted.',
    );
  else if (isOn) yield await dryRunOverKubernetes(install);
  else if (holder) yield ok(`GameServerAllocations go to ${holder}, since allocator.apiService is off`);
  else if ((await install.fleets()).length > 0) yield warning('nobody serves GameServerAllocations', turnOn);
};
