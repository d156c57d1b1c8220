// FleetAutoscaler policies, as the number of spare servers that they ask for.
import { quote } from '../allocation/errors.js';
import type { GameServer } from '../allocation/game-server.js';
import type { Field } from '../input/field.js';

export const MAX_REPLICAS = 1_000_000;

/** How many servers that are not Allocated a Fleet should have, beside those that are. */
export type Scaling = (allocated: readonly GameServer[]) => number;

/** Gives the scaling for a Fleet's template, or says why there is none. */
export type Policy = (template: GameServer) => Scaling | string;

const KINDS = ['Buffer', 'Counter', 'List'];
const natural = (field: Field) => Number(field.natural());
const within = (value: number, least: number, most: number) =>
  Math.max(0, Math.min(Math.max(value, least), most, MAX_REPLICAS));

/** From what is in use, to how much should be free. A percentage is a share of the two together. */
function readBuffer(field: Field): (inUse: number) => number {
  const percent = typeof field.value === 'string' ? /^([1-9]\d?)%$/.exec(field.value)?.[1] : undefined;
  if (percent) return (inUse) => Math.ceil((inUse * 100) / (100 - Number(percent))) - inUse;
  if (!/^[1-9]\d*$/.test(String(field.value))) throw field.invalid('must be a whole number above 0, or from 1% to 99%');
  const size = natural(field);
  return () => size;
}

function readLimits(field: Field, minName: string, maxName: string): [number, number] {
  const [least, most] = [natural(field.get(minName)), natural(field.get(maxName))];
  if (most === 0) throw field.get(maxName).invalid('is required, and must be above 0');
  if (most < least) throw field.get(maxName).invalid(`must be at least ${least}, which is ${minName}`);
  return [least, most];
}

function readBufferPolicy(field: Field): Policy {
  const bufferFor = readBuffer(field.only(['bufferSize', 'minReplicas', 'maxReplicas']).get('bufferSize'));
  const [least, most] = readLimits(field, 'minReplicas', 'maxReplicas');
  return () =>
    ({ length }) =>
      within(bufferFor(length), Math.max(1, least) - length, most - length);
}

function readCapacityPolicy(field: Field, kind: string): Policy {
  const key = field.only(['key', 'bufferSize', 'minCapacity', 'maxCapacity']).get('key').string();
  const bufferFor = readBuffer(field.get('bufferSize'));
  const [least, most] = readLimits(field, 'minCapacity', 'maxCapacity');
  const seatsOn = ({ counters, lists }: GameServer) => {
    const tally = kind === 'Counter' ? counters.get(key) : lists.get(key);
    return (
      tally && { taken: 'count' in tally ? Number(tally.count) : tally.values.length, capacity: Number(tally.capacity) }
    );
  };
  return (template) => {
    const each = seatsOn(template);
    const what = `${kind.toLowerCase()} ${quote(key)}`;
    if (!each) return `its Fleet has no ${what}`;
    if (each.taken >= each.capacity) return `its Fleet's ${what} is full from the start`;
    return (allocated) => {
      const seats = allocated.flatMap((server) => seatsOn(server) ?? []);
      const taken = seats.reduce((sum, server) => sum + server.taken, 0);
      const capacity = seats.reduce((sum, server) => sum + server.capacity, 0);
      const wanted = Math.ceil((bufferFor(taken) - (capacity - taken)) / (each.capacity - each.taken));
      const spares = within(
        wanted,
        Math.ceil((least - capacity) / each.capacity),
        Math.floor((most - capacity) / each.capacity),
      );
      // Agones never scales such a Fleet below one server.
      return allocated.length === 0 ? Math.max(1, spares) : spares;
    };
  };
}

/** Of a chain, it follows the entry that holds when no schedule is active and no webhook answers. */
export function readPolicy(field: Field): Policy {
  const type = field.get('type').string();
  if (type === '') throw field.get('type').invalid('is required');
  if (type === 'Buffer') return readBufferPolicy(field.get('buffer'));
  if (KINDS.includes(type)) return readCapacityPolicy(field.get(type.toLowerCase()), type);
  const fallback =
    type === 'Chain' &&
    field
      .get('chain')
      .list()
      .find((entry) => KINDS.includes(entry.get('type').string()));
  return fallback ? readPolicy(fallback) : () => `only ${KINDS.join(', ')} policies are followed, not ${quote(type)}`;
}
