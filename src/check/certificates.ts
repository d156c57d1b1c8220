import type { X509Certificate } from 'node:crypto';
import type { V1Deployment } from '../store/kubernetes/stock-objects.js';
import type { StoredSecret } from '../issuer/secrets.js';
import { settingIn } from '../join/member.js';
import { allows, parseClientPolicy, type ClientPolicy } from '../net/tls/client-policy.js';
import { WARNING_SECONDS } from '../net/tls/gate.js';
import { identityOf, nameOf } from '../net/tls/identity.js';
import { parseCertificates } from '../net/tls/pem.js';
import { hasSigned, verifyClient } from '../net/tls/verify-client.js';
import { NAMED_CALLS } from '../protocol/calls.js';
import { messageOf } from '../protocol/errors.js';
import { error, orOk, warning, type Check, type Finding } from './findings.js';
import type { Install } from './install.js';

const RENEW = "Replace its Secret. If the chart's issuer made it, that Pod's log says why it was not renewed.";

/** None if the text is damaged. */
export function certificatesIn(text = ''): X509Certificate[] {
  try {
    return parseCertificates(text);
  } catch {
    return [];
  }
}

/** Whether a client that trusts `bundle` would accept this chain. */
export const verifies = (bundle: string | undefined, chain: readonly X509Certificate[]): boolean =>
  certificatesIn(bundle).some((ca) => chain.some((each) => ca.raw.equals(each.raw) || hasSigned(ca, each)));

function problemsOfDates(what: string, certificate: X509Certificate | undefined): Finding[] {
  if (!certificate) return [error(`${what} is missing or damaged`, RENEW)];
  const { validFrom, validTo } = certificate;
  const leftMs = Date.parse(validTo) - Date.now();
  if (leftMs < 0) return [error(`${what} expired on ${validTo}`, RENEW)];
  if (Date.parse(validFrom) > Date.now())
    return [error(`${what} is not valid until ${validFrom}`, 'Check the clocks.')];
  return leftMs < WARNING_SECONDS * 1000 ? [warning(`${what} expires on ${validTo}`, RENEW)] : [];
}

/** The chart's client Secrets that exist, and their copies in other namespaces. */
async function clientSecrets({ member, release, name }: Install): Promise<StoredSecret[]> {
  const [issuer] = await member.list<V1Deployment>('/apis/apps/v1', 'deployments', 'issuer', release);
  const listed = (setting: string) => settingIn(issuer?.spec?.template.spec, setting)?.split(',') ?? [];
  const clients = [
    ['', ...listed('COPY_NAMESPACES')],
    ...listed('FURTHER_CLIENTS').map((each) => `-${each}`.split(':')),
  ];
  const reads = clients.flatMap(([suffix = '', ...copies]) =>
    [release.namespace, ...copies].map((namespace) => member.secrets.read(namespace, `${name}-client${suffix}`)),
  );
  return (await Promise.all(reads)).filter(({ metadata }) => metadata ?? listed('CLIENT_SECRET').length > 0);
}

async function problemsOfClients(install: Install, server: readonly X509Certificate[]): Promise<Finding[]> {
  const files = Object.entries(await install.member.filesIn(install.template, 'client-ca'));
  const cas = files
    .filter(([file]) => /\.(?:crt|pem)$/.test(file))
    .map(([file, text]) => [file, certificatesIn(text)] as const);
  const problems = cas.flatMap(([file, [first]]) => problemsOfDates(`the trusted certificate ${file}`, first));
  const reissue = 'Delete that Secret, and the issuer makes it again. Then restart its callers.';
  for (const { namespace, name, files: own } of await clientSecrets(install)) {
    const [what, chain] = [`the client Secret ${namespace}/${name}`, certificatesIn(own['tls.crt'])];
    const dated = problemsOfDates(what, chain[0]);
    const refusal = verifyClient(
      chain,
      cas.flatMap(([, all]) => all),
    );
    if (dated.length > 0) problems.push(...dated);
    else if (refusal) problems.push(error(`${what} would be refused: ${refusal}`, reissue));
    else if (!verifies(own['ca.crt'], server))
      problems.push(error(`the ca.crt in ${what} does not verify the server`, reissue));
  }
  return problems;
}

export const checkCertificates: Check = async function* (install) {
  if (install.isOn('DISABLE_TLS')) return;
  const { member, template, deployment, release } = install;
  const server = certificatesIn((await member.filesIn(template, 'tls'))['tls.crt']);
  const problems = problemsOfDates("the server's certificate", server[0]);
  const service = await member.serviceOf(deployment);
  const host = `${service?.metadata?.name ?? ''}.${release.namespace}.svc`;
  const outside = service?.status?.loadBalancer?.ingress?.flatMap(({ ip, hostname }) => ip ?? hostname ?? []) ?? [];
  const covers = (name: string) => server[0]?.checkHost(name) ?? (/^[\d.]+$|:/.test(name) && server[0]?.checkIP(name));
  const lacking = [...(covers(`${host}.cluster.local`) ? [] : [host]), ...outside].filter((name) => !covers(name));
  if (service && server[0] && lacking.length > 0) {
    const advice =
      'If callers dial that, add it to allocator.tls.extraDNSNames or extraIPs, or to your own certificate.';
    problems.push(warning(`the server's certificate does not cover ${lacking.join(' or ')}`, advice));
  }
  if (install.setting('CONTROL_PLANE_TLS_DIR')) {
    const [own] = certificatesIn((await member.filesIn(template, 'control-plane-tls'))['tls.crt']);
    problems.push(...problemsOfDates('the certificate for the control plane', own));
  }
  if (install.hasMtls) problems.push(...(await problemsOfClients(install, server)));
  yield* orOk(problems, 'the certificates are valid, and agree with each other');
};

export const checkClientPolicy: Check = async function* (install) {
  const { member, template } = install;
  if (!install.setting('CLIENT_POLICY_FILE')) return;
  const { 'policy.json': text = '' } = await member.filesIn(template, 'client-policy');
  let policy: ClientPolicy;
  try {
    policy = parseClientPolicy(Buffer.from(text));
  } catch (thrown) {
    yield error(
      `the client policy cannot be read: ${messageOf(thrown)}`,
      'Correct it before a Pod restarts, since a new Pod would not start.',
    );
    return;
  }
  const problems: Finding[] = [];
  const advice =
    'Name the client, its namespaces and its calls in allocator.clients or allocator.clientPolicy.clients.';
  const hasOtherCas = Object.keys(await member.filesIn(template, 'client-ca')).length > 1;
  const secrets = install.hasMtls ? await clientSecrets(install) : [];
  const issued = secrets.flatMap(({ files }) => certificatesIn(files['tls.crt']).slice(0, 1)).map(identityOf);
  const admitted = issued.filter((identity) => allows(policy, identity, NAMED_CALLS));
  for (const name of new Set(issued.filter((each) => !admitted.includes(each)).map(nameOf))) {
    // Where other clients are let in, the chart's own may be left out on purpose.
    const hasOthers =
      hasOtherCas ||
      policy.some(({ tokens }) => tokens.length > 0) ||
      admitted.some((each) => nameOf(each) !== 'operator');
    problems.push(
      (hasOthers ? warning : error)(
        `no rule names the chart's client ${name}, so each of its calls is refused`,
        advice,
      ),
    );
  }
  const fleets = (await install.fleets()).filter((fleet) => install.serves(fleet));
  for (const namespace of new Set(fleets.map(({ metadata }) => metadata.namespace ?? ''))) {
    const opens = ({ namespaces, calls }: ClientPolicy[number]) =>
      calls.includes('Allocate') && namespaces.some((each) => each === '*' || each === namespace);
    if (!policy.some(opens)) problems.push(warning(`no client may allocate in ${namespace}, which has Fleets`, advice));
  }
  yield* orOk(problems, `the client policy admits the chart's clients`);
};
