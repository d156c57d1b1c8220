// FleetAutoscaler policies, as the number of servers that they ask for.
import { quote } from '../../protocol/errors.js';
import type { Field } from '../../base/parsing/field.js';
import type { FleetLimits } from '../../input/read-fleet-limits.js';
import { MAX_REPLICAS_ANNOTATION } from '../../model/fleet.js';
import type { GameServer } from '../../model/game-server.js';
import type { Reading } from './reading.js';
import { readSchedule } from './schedule.js';

export const MAX_REPLICAS = 1_000_000;

const DEFAULT_SYNC_SECONDS = 30;

/** A Fleet's servers that have not ended. */
export interface FleetView {
  readonly servers: ReadonlyMap<string, GameServer>;
  readonly allocated: ReadonlyMap<string, GameServer>;
  /** In the order in which a Fleet that shrinks gives them up. */
  removable(): readonly GameServer[];
  /** Asks Usher's own webhook. Undefined until Usher is serving. */
  sizeByDemand?(limits: FleetLimits): number | undefined;
}

/** How many servers a Fleet should have, Allocated ones included. Undefined while no Schedule is in force. */
export type Scaling = (fleet: FleetView) => number | undefined;

/** Gives the scaling for a Fleet's template and limits. If there is none, it lists why. */
export type Policy = (template: GameServer, limits: FleetLimits | undefined) => Scaling | undefined;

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

/** By Agones' rules, so that what runs here also applies there. */
function readLimits(field: Field, minName: string, maxName: string): [number, number] {
  const [least, most] = [natural(field.get(minName)), natural(field.get(maxName))];
  if (most === 0) throw field.get(maxName).invalid('is required, and must be above 0');
  if (most < least) throw field.get(maxName).invalid(`must be at least ${least}, which is ${minName}`);
  const size = field.get('bufferSize');
  const isShare = String(size.value).endsWith('%');
  if (isShare && least === 0) throw field.get(minName).invalid('must be above 0 when bufferSize is a percentage');
  for (const [name, limit] of [
    [maxName, most],
    [minName, least],
  ] as const) {
    if (!isShare && limit > 0 && limit < natural(size)) throw field.get(name).invalid('must be at least bufferSize');
  }
  return [least, most];
}

function readBufferPolicy(field: Field): Policy {
  const bufferFor = readBuffer(field.only(['bufferSize', 'minReplicas', 'maxReplicas']).get('bufferSize'));
  const [least, most] = readLimits(field, 'minReplicas', 'maxReplicas');
  return () =>
    ({ allocated: { size } }) =>
      within(size + bufferFor(size), least, most);
}

function readCapacityPolicy(field: Field, kind: string, { unused }: Reading): Policy {
  const key = field.only(['key', 'bufferSize', 'minCapacity', 'maxCapacity']).get('key').string();
  const bufferFor = readBuffer(field.get('bufferSize'));
  const [least, most] = readLimits(field, 'minCapacity', 'maxCapacity');
  const seatsOn = ({ counters, lists }: GameServer) => {
    const tally = kind === 'Counter' ? counters.get(key) : lists.get(key);
    return (
      tally && { taken: 'count' in tally ? Number(tally.count) : tally.values.length, capacity: Number(tally.capacity) }
    );
  };
  const total = (servers: Iterable<GameServer>, part: 'taken' | 'capacity') =>
    [...servers].reduce((sum, server) => sum + (seatsOn(server)?.[part] ?? 0), 0);
  return (template) => {
    const each = seatsOn(template);
    if (!each || each.taken >= each.capacity) {
      const what = `${kind.toLowerCase()} ${quote(key)}`;
      unused(field, each ? `its Fleet's ${what} is full from the start` : `its Fleet has no ${what}`);
      return undefined;
    }
    return (fleet) => {
      const buffer = bufferFor(total(fleet.allocated.values(), 'taken'));
      let capacity = total(fleet.servers.values(), 'capacity');
      let free = capacity - total(fleet.servers.values(), 'taken');
      let change = within(
        Math.ceil((buffer - free) / (each.capacity - each.taken)),
        Math.ceil((least - capacity) / each.capacity),
        Math.floor((most - capacity) / each.capacity),
      );
      for (const server of change > 0 ? [] : fleet.removable()) {
        const seats = seatsOn(server) ?? { taken: 0, capacity: 0 };
        const isOverLimit = capacity > most;
        capacity -= seats.capacity;
        free -= seats.capacity - seats.taken;
        if (!isOverLimit && (free < buffer || capacity < least)) break;
        change--;
      }
      // Agones never scales such a Fleet below one server.
      return within(fleet.servers.size + change, 1, MAX_REPLICAS);
    };
  };
}

function readSchedulePolicy(field: Field, reading: Reading): Policy {
  const isInForce = readSchedule(field);
  const policy = readPolicy(field.get('policy'), reading);
  return (...fleet) => {
    const scaling = policy(...fleet);
    return scaling && ((view) => (isInForce(Date.now()) ? scaling(view) : undefined));
  };
}

/** The first entry that gives a size wins. One that cannot be followed here counts as one that failed. */
function readChainPolicy(field: Field, reading: Reading): Policy {
  const policies = field.list().map((entry) => readPolicy(entry, reading));
  if (policies.length === 0) throw field.invalid('is required');
  return (...fleet) => {
    const scalings = policies.flatMap((policy) => policy(...fleet) ?? []);
    if (scalings.length === 0) return undefined;
    return (view) => scalings.reduce<number | undefined>((size, scaling) => size ?? scaling(view), undefined);
  };
}

/** A webhook is taken for Usher's if its Fleet has the annotation that only Usher reads. */
const readWebhookPolicy =
  (field: Field, { unused, hasUshersWebhook }: Reading): Policy =>
  (_template, limits) => {
    if (!hasUshersWebhook || !limits) {
      const hint = hasUshersWebhook ? `; for Usher's own, give the Fleet ${MAX_REPLICAS_ANNOTATION}` : '';
      unused(field, `a Webhook policy is not called${hint}`);
      return undefined;
    }
    return (view) => within(view.sizeByDemand?.(limits) ?? 0, limits.minReplicas, limits.maxReplicas);
  };

export function readPolicy(field: Field, reading: Reading): Policy {
  if (field.get('type').string() === '') throw field.get('type').invalid('is required');
  const type = field.get('type').enum(['Buffer', 'Counter', 'List', 'Schedule', 'Chain', 'Webhook', 'Wasm']);
  const details = field.get(type.toLowerCase());
  if (type === 'Buffer') return readBufferPolicy(details);
  if (type === 'Counter' || type === 'List') return readCapacityPolicy(details, type, reading);
  if (type === 'Schedule') return readSchedulePolicy(details, reading);
  if (type === 'Chain') return readChainPolicy(details, reading);
  if (type === 'Webhook') return readWebhookPolicy(field, reading);
  reading.unused(field, `a ${type} policy is not called`);
  return () => undefined;
}

/** The time between an autoscaler's looks at its Fleet. */
export function readSyncMs(sync: Field): number {
  const seconds = sync.only(['type', 'fixedInterval']).get('fixedInterval').only(['seconds']).get('seconds');
  return 1000 * (natural(seconds) || DEFAULT_SYNC_SECONDS);
}
