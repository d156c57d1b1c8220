// A GameServer's ports, as the controller puts them in its status.
import type { Field } from '../../base/parsing/field.js';
import type { Port } from '../../model/game-server.js';
import { choice, type Reading } from './reading.js';

const FIELDS = ['name', 'range', 'portPolicy', 'container', 'containerPort', 'hostPort', 'protocol'];

export interface PortPlan extends Port {
  /** A dynamic port gets its number with its node. No other server on that node may have a host port. */
  readonly kind: 'dynamic' | 'host' | 'pod';
  /** What its game listens on inside a container. 0 where the manifest does not say. */
  readonly containerPort: number;
  /** The two halves of a TCPUDP port have the same, and so get one number. */
  readonly source: number;
}

export function readPort(field: Field): number {
  if (field.natural() > 65535n) throw field.invalid('must be at most 65535');
  return Number(field.natural());
}

function readDeclared(field: Field, source: number, isStored: boolean) {
  const policy = choice(field.only(FIELDS).get('portPolicy'), ['Dynamic', 'Static', 'Passthrough', 'None']);
  const isBoth = choice(field.get('protocol'), ['UDP', 'TCP', 'TCPUDP']) === 'TCPUDP';
  const [hostPort, containerPort] = [readPort(field.get('hostPort')), readPort(field.get('containerPort'))];
  // The controller writes the numbers that it has chosen into the spec.
  if (!isStored) {
    if (policy === 'Static' && !hostPort) throw field.get('hostPort').invalid('is required with portPolicy Static');
    if (hostPort && (policy === 'Dynamic' || policy === 'Passthrough'))
      throw field.get('hostPort').invalid(`needs portPolicy Static; Agones refuses it with ${policy}`);
    if (containerPort && policy === 'Passthrough')
      throw field.get('containerPort').invalid('must be left out with portPolicy Passthrough');
    if (isBoth && policy === 'None')
      throw field.get('protocol').invalid('cannot be TCPUDP with portPolicy None; declare two ports');
  }
  const plan: PortPlan = {
    name: field.get('name').string(),
    port: policy === 'None' ? containerPort : hostPort,
    kind: policy === 'None' ? 'pod' : hostPort ? 'host' : 'dynamic',
    containerPort,
    source,
  };
  return { plan, isBoth };
}

function noteUnused(port: Field, { kind }: PortPlan, { unused, isRun }: Reading): void {
  if (port.get('range').value !== 'default') unused(port.get('range'), "ranges are values of Agones' chart");
  if (kind === 'pod') unused(port.get('hostPort'), 'its portPolicy is None');
  if (!isRun) return;
  for (const name of ['containerPort', ...(kind === 'host' ? ['hostPort'] : [])])
    unused(port.get(name), 'with --run, each game listens on a free port, $PORT');
}

/** A server with a dev-address has no Pod, so its ports stay as they are declared. */
export function readPorts(spec: Field, status: Field, isOutside: boolean, reading: Reading): PortPlan[] {
  const isStored = status.get('state').string() !== '' || !status.get('ports').isAbsent;
  const declared = spec
    .get('ports')
    .list()
    .map((field, index) => {
      const port = readDeclared(field, index, isStored);
      if (!isOutside) noteUnused(field, port.plan, reading);
      return port;
    });
  if (!status.get('ports').isAbsent) {
    const listed = status.get('ports').list();
    const numbers = listed.map((each) => readPort(each.get('port')));
    return listed.map((each, index) => {
      const [port = 0, plan] = [numbers[index], declared[index]?.plan];
      return {
        name: each.get('name').string(),
        port,
        kind: plan?.kind === 'pod' ? 'pod' : port ? 'host' : 'dynamic',
        containerPort: plan?.containerPort ?? 0,
        source: port ? numbers.indexOf(port) : index,
      };
    });
  }
  const split = isOutside ? [] : declared.filter(({ isBoth }) => isBoth).map(({ plan }) => plan);
  return [
    ...declared.map(({ plan }) => (split.includes(plan) ? { ...plan, name: `${plan.name}-tcp` } : plan)),
    // The UDP halves come last, and those of Static ports after the others.
    ...split
      .toSorted((a, b) => Number(a.kind === 'host') - Number(b.kind === 'host'))
      .map((plan) => ({ ...plan, name: `${plan.name}-udp` })),
  ];
}

/** Gives each port the number that `pick` has for its source. */
export function numbered(plans: readonly PortPlan[], pick: (plan: PortPlan) => number): Port[] {
  const numbers = new Map<number, number>();
  return plans.map((plan) => {
    const port = numbers.get(plan.source) ?? pick(plan);
    numbers.set(plan.source, port);
    return { name: plan.name, port };
  });
}
