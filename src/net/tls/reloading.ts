import { messageOf } from '../../protocol/errors.js';

const POLL_MS = 500;

export type Files = ReadonlyMap<string, Buffer>;

export interface ReloadReport {
  reloaded(what: string): void;
  reloadFailed(what: string, cause: string): void;
}

export interface Reloadable<T> {
  /** The setting that names the files. */
  readonly what: string;
  read(): Files;
  /** Throws to refuse the whole update. `warn` tells of a part that was left out. */
  parse(files: Files, previous: T | undefined, warn: (cause: string) => void): T;
}

type Reading = Files | string;

const same = (a: Reading, b: Reading): boolean =>
  typeof a === 'string' || typeof b === 'string'
    ? a === b
    : a.size === b.size && [...a].every(([name, bytes]) => b.get(name)?.equals(bytes));

/** A value made from files, which follows them and keeps the last good one. It polls: Secret swaps defeat fs.watch. */
export class Reloading<T> {
  current: T;
  onChange: () => void = () => undefined;
  private applied: Reading;
  private lastReading: Reading;
  private readonly timer: NodeJS.Timeout;

  constructor(
    private readonly source: Reloadable<T>,
    private readonly report: ReloadReport,
  ) {
    try {
      this.applied = this.lastReading = source.read();
      this.current = source.parse(this.applied, undefined, this.warn);
    } catch (error) {
      throw new Error(`${source.what}: ${messageOf(error)}`, { cause: error });
    }
    this.timer = setInterval(this.poll, POLL_MS).unref();
  }

  close(): void {
    clearInterval(this.timer);
  }

  private readonly warn = (cause: string): void => {
    this.report.reloadFailed(this.source.what, cause);
  };

  private readonly poll = (): void => {
    let reading: Reading;
    try {
      reading = this.source.read();
    } catch (error) {
      reading = messageOf(error);
    }
    // Files caught half-written differ from one poll to the next.
    const isSteady = same(reading, this.lastReading);
    this.lastReading = reading;
    if (!isSteady || same(reading, this.applied)) return;
    this.applied = reading;
    try {
      if (typeof reading === 'string') throw new Error(reading);
      this.current = this.source.parse(reading, this.current, this.warn);
    } catch (error) {
      this.warn(messageOf(error));
      return;
    }
    this.report.reloaded(this.source.what);
    this.onChange();
  };
}
