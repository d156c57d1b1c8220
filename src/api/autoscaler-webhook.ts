// The webhook for Agones' FleetAutoscaler. Its caller has no certificate, so it is told nothing but a size.
import { asUsherError, quote, unavailable, UsherError } from '../protocol/errors.js';
import { parseJsonBody } from '../base/parsing/exact-json.js';
import { Field } from '../base/parsing/field.js';
import { TokenBucket } from '../base/token-bucket.js';
import type { SizingQuestion } from '../demand/cluster-demand.js';
import { MAX_REQUEST_BYTES } from '../input/limits.js';
import { misspeltIn, readFleetLimits } from '../input/read-fleet-limits.js';
import { readNamespace } from '../input/read-request.js';
import { isSubdomain } from '../model/labels.js';
import { ByteBudget } from '../net/transport/exchange.js';
import type { HttpExchange } from '../net/transport/http-exchange.js';
import { codesFor } from '../net/transport/status.js';

export const PATH = '/scale';
/** For each address. That is 500 Fleets that sync every second. */
const CALLS_PER_SECOND = 500;
const BURST = 1000;
const MOST_ADDRESSES = 1000;
const MAX_HELD_BYTES = 8 * MAX_REQUEST_BYTES;
const MAX_UID_LENGTH = 128;

export interface WebhookSetup {
  readonly sizeOf: (question: SizingQuestion) => number;
  readonly isReady: () => boolean;
  /** `fleet` is undefined if the request could not be read that far. */
  readonly answered: (fleet: string | undefined, error: UsherError | undefined, misspelt?: string) => void;
}

function readName(field: Field): string {
  if (!isSubdomain(field.string())) throw field.invalid(`${quote(field.string())} is not a Fleet's name`);
  return field.string();
}

export function autoscalerWebhook({ sizeOf, isReady, answered }: WebhookSetup): (exchange: HttpExchange) => void {
  const budget = new ByteBudget(MAX_HELD_BYTES);
  const buckets = new Map<string, TokenBucket>();

  function admit({ method, path, caller: { address } }: HttpExchange): void {
    if (buckets.size > MOST_ADDRESSES) buckets.clear();
    const bucket = buckets.get(address) ?? new TokenBucket(CALLS_PER_SECOND, BURST);
    buckets.set(address, bucket);
    if (!bucket.take()) throw new UsherError('RESOURCE_EXHAUSTED', 'too many calls');
    if (method !== 'POST' || path !== PATH) throw new UsherError('NOT_FOUND', `only POST ${PATH} is served here`);
    if (!isReady()) throw unavailable('this replica is not ready');
  }

  async function answer(exchange: HttpExchange): Promise<void> {
    let fleet: string | undefined;
    try {
      admit(exchange);
      const body = parseJsonBody(await exchange.body(MAX_REQUEST_BYTES, budget));
      const request = new Field(body, 'lenient-json').get('request');
      const [namespace, name] = [readNamespace(request.get('namespace')), readName(request.get('name'))];
      fleet = `${namespace}/${name}`;
      const uid = request.get('uid').string();
      if (uid.length > MAX_UID_LENGTH) throw request.get('uid').invalid('is too long');
      const count = (field: string) => Number(request.get('status').get(field).natural());
      const now = { replicas: count('replicas'), inUse: count('allocatedReplicas') + count('reservedReplicas') };
      const replicas = sizeOf({ namespace, name, ...now, ...readFleetLimits(request.get('annotations')) });
      answered(fleet, undefined, misspeltIn(request.get('annotations'))[0]);
      exchange.sendJson(200, { response: { uid, scale: true, replicas } });
    } catch (thrown) {
      const error = asUsherError(thrown);
      answered(fleet, error);
      const { grpc, http } = codesFor(error.code);
      // The controller keeps its connection, and must be led to a replica that can answer.
      const headers = error.code === 'UNAVAILABLE' ? { connection: 'close' } : undefined;
      exchange.sendJson(http, { code: grpc, message: error.message }, headers);
    }
  }

  return (exchange) => void answer(exchange);
}
