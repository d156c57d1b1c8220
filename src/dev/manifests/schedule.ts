// When a FleetAutoscaler's Schedule policy is in force.
import { Cron } from 'croner';
import { messageOf, quote } from '../../protocol/errors.js';
import { DURATION_HINT, parseDuration } from '../../base/parsing/duration.js';
import type { Field } from '../../base/parsing/field.js';

/** Agones opens a period this much early, to have the servers by then. */
const LEAD_MS = 90_000;

function readTime(field: Field, otherwise: number): number {
  const text = field.string();
  if (text === '') return otherwise;
  if (!/^\d{4}-\d\d-\d\dT[\d:.]+(Z|[-+]\d\d:\d\d)$/i.test(text) || Number.isNaN(Date.parse(text)))
    throw field.invalid(`${quote(text)} is not a time such as 2030-01-31T18:00:00Z`);
  return Date.parse(text);
}

/** Unit by unit, because a period may be longer than `parseDuration` allows for a timer. */
function readLength(field: Field): number {
  if (field.string() === '') return Infinity;
  const ms = field
    .string()
    .split(/(?<=[^\d.+])(?=[\d.])/)
    .map((part) => /^\+?([\d.]+)(\D+)$/.exec(part) ?? [])
    .reduce((sum, [, amount, unit = '']) => sum + Number(amount) * (parseDuration(`1${unit}`) ?? NaN), 0);
  if (Number.isNaN(ms)) throw field.invalid(`must be ${DURATION_HINT}`);
  return ms;
}

function readPeriod(period: Field): (now: number) => boolean {
  const pattern = period.only(['timezone', 'startCron', 'duration']).get('startCron').string();
  const zone = period.get('timezone').string();
  const lengthMs = readLength(period.get('duration'));
  // "@every" counts from the moment that is asked about, so it has no fixed starts.
  if (pattern.startsWith('@every ')) {
    const everyMs = parseDuration(pattern.slice('@every '.length));
    if (everyMs !== undefined) return () => everyMs < lengthMs + LEAD_MS;
  }
  if (pattern === '') return () => true;
  try {
    const timezone = zone === '' || zone === 'Local' ? 'UTC' : zone;
    const cron = new Cron(pattern, { timezone, mode: '5-part', sloppyRanges: true });
    const isOpen = (now: number) =>
      (cron.nextRun(new Date(Math.max(0, now - lengthMs)))?.getTime() ?? Infinity) < now + LEAD_MS;
    // An unknown zone throws only here.
    isOpen(Date.now());
    return isOpen;
  } catch (error) {
    throw period.invalid(`cannot read its startCron or timezone: ${messageOf(error)}`);
  }
}

/** Whether it is in force at a time, in milliseconds since 1970. */
export function readSchedule(schedule: Field): (now: number) => boolean {
  const between = schedule.only(['between', 'activePeriod', 'policy']).get('between').only(['start', 'end']);
  const [start, end] = [readTime(between.get('start'), -Infinity), readTime(between.get('end'), Infinity)];
  const isOpen = readPeriod(schedule.get('activePeriod'));
  return (now) => start <= now && now <= end && isOpen(now);
}
