import { TokenBucket } from '../../../base/token-bucket.js';
import type { ExecPlugin, Issued } from './exec-plugin.js';

/** A plugin that fails, or whose credentials are no good, would otherwise run for every request. */
const RERUNS = { perSecond: 0.2, burst: 3 };
/** Credentials that lasted this long were used up, and their renewal is no retry. */
const SHORTEST_LIFE_MS = 500;

/** Keeps a plugin's credentials until they expire or are refused. */
export class PluginCache {
  private readonly reruns = new TokenBucket(RERUNS.perSecond, RERUNS.burst);
  private last: Issued | undefined;
  private wasRefused = false;
  private mayRunFreely = true;
  private latestRun: Promise<Issued> | undefined;
  private isRunning = false;

  constructor(private readonly plugin: Pick<ExecPlugin, 'run'>) {}

  /** While the plugin may not run again, this gives what its latest run gave, even if that is an error. */
  get(): Promise<Issued> {
    const { last, latestRun } = this;
    if (latestRun && this.isRunning) return latestRun;
    const hasExpired = !last || Date.now() >= last.expiresAt;
    if (!hasExpired && !this.wasRefused) return Promise.resolve(last);
    if (!latestRun || (hasExpired && this.mayRunFreely) || this.reruns.take()) return (this.latestRun = this.run());
    return latestRun;
  }

  refused(issued: Issued): void {
    if (issued === this.last) this.wasRefused = true;
  }

  private async run(): Promise<Issued> {
    this.isRunning = true;
    this.mayRunFreely = false;
    try {
      this.last = await this.plugin.run();
      this.mayRunFreely = this.last.expiresAt - Date.now() >= SHORTEST_LIFE_MS;
      return this.last;
    } catch (error) {
      // As in kubectl: a 401 can be a passing fault, so credentials are kept until there are others.
      if (this.last && Date.now() < this.last.expiresAt) return this.last;
      throw error;
    } finally {
      this.isRunning = this.wasRefused = false;
    }
  }
}
