import type { V1Service } from '../store/kubernetes/stock-objects.js';
import { PATH } from '../api/autoscaler-webhook.js';
import { MAX_REPLICAS_ANNOTATION } from '../model/fleet.js';
import { pathOf, type KubernetesObject } from '../store/kubernetes/objects.js';
import { certificatesIn, verifies } from './certificates.js';
import { error, orOk, warning, type Check, type Finding } from './findings.js';
import { placeOf, type Install } from './install.js';

/** Agones' own, for a Service without one. */
const DEFAULT_PORT = 8000;

interface Webhook {
  readonly url?: string;
  readonly service?: {
    readonly namespace?: string;
    readonly name?: string;
    readonly port?: number;
    readonly path?: string;
  };
  readonly caBundle?: string;
}

interface Policy {
  readonly id?: string;
  readonly type?: string;
  readonly webhook?: Webhook;
  readonly chain?: readonly Policy[];
}

interface FleetAutoscaler extends KubernetesObject {
  readonly spec: { readonly fleetName: string; readonly policy: Policy };
  readonly status?: { readonly ableToScale?: boolean; readonly lastAppliedPolicy?: string };
}

const stepsOf = ({ spec: { policy } }: FleetAutoscaler) => (policy.type === 'Chain' ? (policy.chain ?? []) : [policy]);

function targetOf({ webhook }: Policy) {
  const { url, service } = webhook ?? {};
  if (service) return { namespace: 'default', name: '', port: DEFAULT_PORT, path: '', ...service };
  const { hostname = '', port = '', pathname = '' } = url && URL.canParse(url) ? new URL(url) : {};
  const [name, namespace] = hostname.split('.');
  return { namespace, name, port: Number(port), path: pathname };
}

/** Also with a wrong namespace, or through one of the chart's other Services. */
function isForUsher({ name, controlPlaneService }: Install, step: Policy): boolean {
  return step.type === 'Webhook' && [controlPlaneService, name].includes(targetOf(step).name ?? '');
}

async function problemWithWebhook(
  install: Install,
  scaler: FleetAutoscaler,
  step: Policy,
): Promise<[string, string] | undefined> {
  const { member, release, controlPlaneService } = install;
  if (!install.setting('AUTOSCALER_PORT'))
    return ["calls Usher's webhook, which is off", 'Set allocator.fleetAutoscaler.enabled=true.'];
  const service = await member.read<V1Service>(
    pathOf('/api/v1', 'services', release.namespace, controlPlaneService),
    'the Service',
  );
  const port = service?.spec?.ports?.find(({ name }) => name === 'autoscaler')?.port ?? DEFAULT_PORT;
  const wanted = `${release.namespace}/${controlPlaneService}:${port}${PATH}`;
  const target = targetOf(step);
  const given = `${target.namespace ?? ''}/${target.name ?? ''}:${target.port}${target.path.replace(/^\/?/, '/')}`;
  if (given !== wanted) return [`calls ${given}`, `Make its webhook's service ${wanted}.`];

  // Agones dials every webhook of a Chain with the first one's bundle, and in plaintext if the webhook has none itself.
  const first = stepsOf(scaler).find(({ type }) => type === 'Webhook');
  const server = certificatesIn((await member.filesIn(install.template, 'control-plane-tls'))['tls.crt']);
  const copy = `Set it to what ${install.kubectl(`get secret ${controlPlaneService}-tls -o jsonpath='{.data.ca\\.crt}'`)} prints.`;
  if (!step.webhook?.caBundle) return ['has no caBundle', copy];
  if (verifies(Buffer.from(first?.webhook?.caBundle ?? '', 'base64').toString(), server)) return undefined;
  return first === step
    ? ['has a caBundle that does not verify Usher', copy]
    : [
        "has an earlier webhook whose caBundle lacks Usher's CA",
        "Agones uses only the first bundle. Add Usher's CA to that.",
      ];
}

async function problemsOf(install: Install, scaler: FleetAutoscaler, step: Policy): Promise<Finding[]> {
  const what = `the FleetAutoscaler ${placeOf(scaler)}`;
  const { metadata, spec, status } = scaler;
  const fleet = (await install.fleets()).find(
    (each) => placeOf(each) === `${metadata.namespace ?? ''}/${spec.fleetName}`,
  );
  const [problem, advice = ''] = (await problemWithWebhook(install, scaler, step)) ?? [];
  if (problem) return [error(`${what} ${problem}`, advice)];
  if (!fleet)
    return [error(`${what} names the Fleet ${spec.fleetName}, which does not exist`, 'Correct its fleetName.')];
  if (!install.serves(fleet))
    return [error(`${what} is in a namespace that Usher does not serve`, 'Add it to allocator.namespaces.')];
  if (fleet.metadata.annotations?.[MAX_REPLICAS_ANNOTATION] === undefined)
    return [
      error(
        `${what} sizes a Fleet that lacks ${MAX_REPLICAS_ANNOTATION}`,
        `Annotate the Fleet ${spec.fleetName} with its largest size.`,
      ),
    ];

  const steps = stepsOf(scaler);
  const [before, after] = [steps.slice(0, steps.indexOf(step)), steps.slice(steps.indexOf(step) + 1)];
  const always = before.find(({ type }) => type !== 'Schedule' && type !== 'Webhook');
  if (always)
    return [
      error(
        `${what} has a ${always.type ?? ''} before Usher's webhook, which is therefore never asked`,
        'Put the webhook first.',
      ),
    ];
  const hasFallenBack = after.some(({ id = '', type = '' }) => status?.lastAppliedPolicy === `Chain:${id}:${type}`);
  if (hasFallenBack || (status?.ableToScale === false && after.length === 0)) {
    const advice = `If Usher's log has no "cannot size a Fleet" line, let the Agones controller reach allocator.fleetAutoscaler.targetPort.`;
    return [error(`${what} got no size from Usher at its last sync`, advice)];
  }
  return after.length > 0
    ? []
    : [warning(`${what} cannot grow its Fleet while Usher is away`, 'Use a Chain that ends in a Buffer.')];
}

export const checkAutoscalers: Check = async function* (install) {
  const problems: Finding[] = [];
  const sized = new Set<string>();
  for (const scaler of await install.list<FleetAutoscaler>('/apis/autoscaling.agones.dev/v1', 'fleetautoscalers')) {
    const step = stepsOf(scaler).find(isForUsher.bind(null, install));
    // Another install in this cluster serves that namespace.
    if (!step || (!install.serves(scaler) && targetOf(step).namespace !== install.release.namespace)) continue;
    sized.add(`${scaler.metadata.namespace ?? ''}/${scaler.spec.fleetName}`);
    problems.push(...(await problemsOf(install, scaler, step)));
  }
  for (const fleet of await install.fleets()) {
    if (!install.serves(fleet) || sized.has(placeOf(fleet)) || !fleet.metadata.annotations?.[MAX_REPLICAS_ANNOTATION])
      continue;
    const message = `the Fleet ${placeOf(fleet)} has ${MAX_REPLICAS_ANNOTATION}, but no FleetAutoscaler asks Usher for its size`;
    problems.push(warning(message, 'Add one, as docs/autoscaling.md says, or remove the annotation.'));
  }
  if (sized.size + problems.length > 0)
    yield* orOk(problems, `every FleetAutoscaler that asks Usher is sound, of ${sized.size}`);
};
