import { TokenBucket } from '../../base/token-bucket.js';
import type { Report } from '../report.js';

/** Beyond this, refusing calls one by one takes the processor time that the grants need. */
const REFUSALS_PER_SECOND = 20;
const LASTS_MS = 1000;

/** Counts the calls that this replica refuses for want of time to write, and says when they are many. */
export class Flood {
  private readonly refusals = new TokenBucket(REFUSALS_PER_SECOND, REFUSALS_PER_SECOND);
  private endsAt = -Infinity;

  constructor(private readonly report: Pick<Report, 'shed'>) {}

  get isOn(): boolean {
    return performance.now() < this.endsAt;
  }

  refused(): void {
    this.report.shed('writes');
    if (!this.refusals.take()) this.endsAt = performance.now() + LASTS_MS;
  }
}
