import { pino, type Level, type Logger } from 'pino';
import { TokenBucket } from '../store/token-bucket.js';

export type Log = Logger;
export type LogLevel = Level;

/** JSON lines on standard output, with the field names that Agones uses. */
export const createLog = (level: LogLevel): Log =>
  pino({
    level,
    base: null,
    messageKey: 'message',
    timestamp: pino.stdTimeFunctions.isoTime,
    formatters: { level: (label) => ({ severity: label === 'warn' ? 'warning' : label }) },
  });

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
