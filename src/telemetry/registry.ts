import { collectDefaultMetrics, Counter, Gauge, Registry } from 'prom-client';

export type Sample = readonly [labels: Record<string, string>, value: number];

/** A Prometheus registry whose own metrics all start with usher_. */
export class Metrics {
  readonly registry = new Registry();

  constructor() {
    collectDefaultMetrics({ register: this.registry, prefix: 'usher_', eventLoopMonitoringPrecision: 100 });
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
