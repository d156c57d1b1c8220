import { collectDefaultMetrics, Counter, Gauge, Histogram, Registry } from 'prom-client';

export type Sample = readonly [labels: Record<string, string>, value: number];

export const SECONDS = [0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2, 3, 10];

/** An idle process wakes this often to sample its event loop. */
const LAG_SAMPLE_MS = 100;

/** prom-client reports the whole time between two samples as lag. */
function subtractSampleInterval(registry: Registry): void {
  for (const statistic of ['min', 'max', 'mean', 'p50', 'p90', 'p99']) {
    const gauge = registry.getSingleMetric(`usher_nodejs_eventloop_lag_${statistic}_seconds`) as Gauge;
    const set = gauge.set.bind(gauge);
    gauge.set = (...args: unknown[]) => {
      set(Math.max(0, (args.at(-1) as number) - LAG_SAMPLE_MS / 1000));
    };
  }
}

/** A Prometheus registry whose own metrics all start with usher_. */
export class Metrics {
  readonly registry = new Registry();

  /** Sampling the process cannot be stopped. */
  constructor({ samplesProcess = true } = {}) {
    if (!samplesProcess) return;
    collectDefaultMetrics({ register: this.registry, prefix: 'usher_', eventLoopMonitoringPrecision: LAG_SAMPLE_MS });
    subtractSampleInterval(this.registry);
  }

  /** With `values`, each starts at 0, so that alerts on an increase see the first one. */
  counter(name: string, help: string, label?: string, values: readonly string[] = []): (value?: string) => void {
    const labelNames = label ? [label] : [];
    const counter = new Counter({ name: `usher_${name}`, help, labelNames, registers: [this.registry] });
    for (const value of values) counter.labels(value).inc(0);
    return (value) => {
      (value === undefined ? counter : counter.labels(value)).inc();
    };
  }

  /** With several labels. Each of `starts` is there from the start, at 0. */
  counterBy(name: string, help: string, starts: readonly Sample[0][]): (labels: Sample[0]) => void {
    const labelNames = Object.keys(starts[0] ?? {});
    const counter = new Counter({ name: `usher_${name}`, help, labelNames, registers: [this.registry] });
    for (const labels of starts) counter.inc(labels, 0);
    return (labels) => {
      counter.inc(labels);
    };
  }

  /** It takes a full name, because some are Agones'. */
  histogram(name: string, help: string, labelNames: string[], buckets: number[]): Histogram {
    return new Histogram({ name, help, labelNames, buckets, registers: [this.registry] });
  }

  /** Read at scrape time. */
  gauge(name: string, help: string, read: () => number | Iterable<Sample>, labelNames: string[] = []): void {
    new Gauge({
      name: `usher_${name}`,
      help,
      labelNames,
      registers: [this.registry],
      collect() {
        const samples = read();
        this.reset();
        if (typeof samples === 'number') this.set(samples);
        else for (const [labels, value] of samples) this.inc(labels, value);
      },
    });
  }
}
