import type { Writable } from 'node:stream';
import { pino, type Level, type Logger } from 'pino';
import { printable } from '../protocol/errors.js';
import { TokenBucket } from './token-bucket.js';

export type Log = Logger;
export type LogLevel = Level;

/** Where nothing reads standard output, lines beyond this are dropped. */
const MOST_WAITING_BYTES = 4 * 1024 * 1024;
/** Lines within this time share one system call. */
const FLUSH_MS = 20;

/** JSON lines with the field names that Agones uses, or what `format` makes of each. It never blocks, or fails a call. */
export function createLog(level: LogLevel, output: Writable = process.stdout, format = (line: string) => line): Log {
  let dropped = 0;
  let lines = '';
  const flush = () => {
    output.write(printable(lines));
    lines = '';
  };
  const write = (line: string) => {
    if (output.writableLength + lines.length > MOST_WAITING_BYTES) dropped++;
    else {
      if (lines === '') setTimeout(flush, FLUSH_MS);
      lines += format(line);
    }
  };
  process.on('exit', flush);
  const log = pino(
    {
      level,
      base: null,
      messageKey: 'message',
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (label) => ({ severity: label === 'warn' ? 'warning' : label }) },
    },
    { write },
  );
  output.on('error', () => undefined);
  output.on('drain', () => {
    if (dropped > 0) log.warn({ dropped }, 'dropped log lines, because standard output was full');
    dropped = 0;
  });
  return log;
}

/** The fields for a server or a Fleet that is known as namespace/name. Every line has the two apart. */
export function placed(kind: 'server' | 'fleet', id: string | undefined): Record<string, string | undefined> {
  const [namespace, name] = id?.split('/') ?? [];
  return { namespace, [kind]: name };
}

/** For warnings that outsiders can cause. A line says how many were left out before it. */
export function boundedWarning(log: Log, message: string): (fields: object) => void {
  const bucket = new TokenBucket(1, 10);
  let suppressed = 0;
  return (fields) => {
    if (!bucket.take()) suppressed++;
    else {
      log.warn({ ...fields, ...(suppressed > 0 && { suppressed }) }, message);
      suppressed = 0;
    }
  };
}
