import path from 'node:path';
import { describe, expect, it } from 'vitest';
import { ROOT, succeed } from '../support/processes.js';

describe('the benchmark', () => {
  it('runs in small, and finds nothing lost or doubled', { timeout: 300_000 }, async () => {
    const args = [
      '--only',
      'backfill,lifecycle,distant-seats-3,agent,selectors,overload,reclaiming',
      '--rounds',
      '1',
      '--scale',
      '0.05',
      '--loads',
      '0.5,3',
      '--json',
    ];
    const { backfill, agent, selectors, ...others } = JSON.parse(
      await succeed(process.execPath, [path.join(ROOT, 'bench/main.js'), ...args]),
    );
    expect(backfill.usher).toMatchObject({ failed: 0, wrong: 0 });
    expect(others.lifecycle.usher).toMatchObject({ failed: 0, wrong: 0 });
    expect(others['distant-seats-3'].usher).toMatchObject({ failed: 0, wrong: 0 });
    expect(Object.keys(others.overload)).toHaveLength(2);
    // Fewer Allocated servers than grants would mean that one was granted twice.
    for (const { leaked } of Object.values(others.overload)) expect(leaked).toBeGreaterThanOrEqual(0);
    expect(others.overload['usher at 0.5×']['grants a second']).toBeGreaterThan(0);
    expect(others.reclaiming.watched.empty).toBe(1000);
    expect(agent.usher).toMatchObject({ games: 10, failed: 0 });
    expect(agent.usher.watches).toBeLessThanOrEqual(4);
    expect(Object.keys(selectors.Distributed)).toContain('µs at 10000');
  });
});
