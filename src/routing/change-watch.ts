import { asUsherError } from '../protocol/errors.js';
import type { CallContext, Cluster } from './cluster.js';
import { SURVEY_MS } from './follow-route.js';

/** Any key would do. A fixed one reaches the same Pod each time. */
const KEY = 'usher-changes';

/** A cluster, as a wait follows it. */
export interface ChangeSource {
  readonly id: string;
  /** A text that differs after any change that may give a call a match. Undefined if the cluster cannot tell. */
  read(): Promise<string | undefined>;
}

export const changesIn = <Context extends CallContext>(
  cluster: Cluster<Context>,
  namespace: string,
  context: Context,
): ChangeSource => ({
  id: `${cluster.label} ${cluster.endpoint}`,
  read: () =>
    cluster
      .ask('FindGrant', { namespace, idempotencyKey: KEY }, { ...context, deadline: performance.now() + SURVEY_MS })
      .then(
        ({ reply }) => reply.changes || undefined,
        // Agones does not have this call.
        (error: unknown) => (asUsherError(error).reason === 'NOT_USHER' ? undefined : 'no answer'),
      ),
});

/** Asks clusters whether anything has changed. A silent one holds up no other. */
export class ChangeWatch {
  private readonly said = new Map<string, string | undefined>();
  private readonly asking = new Set<string>();

  constructor(private readonly changed: () => void) {}

  poll(sources: readonly ChangeSource[]): void {
    for (const source of sources) {
      const { id } = source;
      if (this.asking.has(id)) continue;
      this.asking.add(id);
      void source.read().then((text) => {
        this.asking.delete(id);
        if (text === undefined || text !== this.said.get(id)) this.changed();
        this.said.set(id, text);
      });
    }
  }
}
