import fs from 'node:fs';

const CLOCK_TICK_MS = 10;
/** Judged by their worst round. */
const FAULTS = ['failed', 'steady failed', 'wrong'];

export const sum = (values) => values.reduce((total, value) => total + value, 0);
export const quantile = (values, share) =>
  values.toSorted((a, b) => a - b)[Math.min(values.length - 1, Math.floor(values.length * share))];
export const median = (values) => quantile(values, 0.5);

export function summarise(rounds) {
  const overRounds = (name) =>
    quantile(
      rounds.map((round) => round[name]),
      FAULTS.includes(name) ? 1 : 0.5,
    );
  return Object.fromEntries(Object.keys(rounds[0]).map((name) => [name, overRounds(name)]));
}

export const progress = (text) => console.error(`[${process.uptime().toFixed(0).padStart(4)} s] ${text}`);

/** Linux only; elsewhere these figures are NaN. */
function fromProc({ pid }, file) {
  return fs.existsSync('/proc/self') ? fs.readFileSync(`/proc/${pid}/${file}`, 'utf8') : '';
}

export function cpuMs(child) {
  const fields = fromProc(child, 'stat').split(') ').at(-1).split(' ');
  return (Number(fields[11]) + Number(fields[12])) * CLOCK_TICK_MS;
}

/** VmHWM is the peak of resident memory. RssAnon is the part that no other process can share. */
export const memoryMiB = (child, field = 'VmHWM') =>
  Number(new RegExp(`${field}:\\s*(\\d+)`).exec(fromProc(child, 'status'))?.[1]) / 1024;
