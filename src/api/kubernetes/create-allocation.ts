import type { IncomingHttpHeaders } from 'node:http';
import { stringify } from 'lossless-json';
import { describeMatches } from '../../allocator/inventory/explain.js';
import { asUsherError, invalid, NO_CAPACITY_PREFIX, quote, UsherError } from '../../protocol/errors.js';
import { parseDuration } from '../../base/parsing/duration.js';
import { parseJsonBody } from '../../base/parsing/exact-json.js';
import { Field } from '../../base/parsing/field.js';
import { MAX_REQUEST_BYTES } from '../../input/limits.js';
import {
  isMeantForSpec,
  objectFieldFor,
  readManifest,
  withObjectSelectors,
} from '../../input/manifest/allocation-manifest.js';
import { GROUP_VERSION, KIND } from '../../input/manifest/allocation-schema.js';
import { annotationFieldFor, withAnnotationNames } from '../../input/manifest/option-annotations.js';
import type { Caller, Exchange } from '../../net/transport/exchange.js';
import type { HttpExchange } from '../../net/transport/http-exchange.js';
import { CALL_OPTIONS } from '../../protocol/call-options.js';
import { clientOf } from '../access.js';
import type { Calls } from '../handlers.js';
import type { RestSetup } from '../rest.js';
import { allocatedStatus, STATES, unallocatedStatus, type AllocationStatus } from './allocation-status.js';
import { replySpec } from './reply-spec.js';
import type { Slots } from './slots.js';
import { addWarning, sendError, sendInvalid, sendStatus } from './status.js';

export interface KubernetesSetup extends Pick<RestSetup, 'dialect' | 'budget'> {
  /** Absent where no API server is in between. */
  readonly slots?: Slots;
  /** Told of a call that is served only because the dialect is lenient, with the first field that it would be refused for. */
  readonly ignoredField: (field: string, client: string) => void;
}

/** The API server ends a call after this, counted from when it got it. */
export const API_SERVER_TIMEOUT_MS = 60_000;
/** A call may queue in the API server for a quarter of its time, and nothing tells Usher whether it did. */
const KEPT_BACK = { share: 0.3, mostMs: 5000 };
const WAIT = CALL_OPTIONS.waitMs.header;
const SPACE = 0x20;
const MOST_FIELDS_NAMED = 10;

type Parse = (body: Buffer) => unknown;

const PARSERS = new Map<string, Parse>([
  ['application/json', parseJsonBody],
  ['application/yaml', async (body) => (await import('../../base/parsing/yaml-body.js')).parseYamlBody(body)],
]);

function allowedMs(query: URLSearchParams): number {
  const text = query.get('timeout') ?? '';
  const asked = text === '' ? 0 : parseDuration(text);
  if (asked === undefined) throw invalid('timeout', `must be such as 5s, not ${quote(text)}`);
  const ms = Math.min(asked || Infinity, API_SERVER_TIMEOUT_MS);
  return Math.ceil(ms - Math.min(ms * KEPT_BACK.share, KEPT_BACK.mostMs));
}

/** One POST of a GameServerAllocation, as the call that the handlers know. Its headers are whole once it is read. */
class Creation implements Exchange {
  readonly api = 'kubernetes';
  readonly headers: IncomingHttpHeaders;
  readonly receivedAt: number;
  readonly signal: AbortSignal;
  readonly replyHeaders: Exchange['replyHeaders'];
  private giveUpSlot: (() => void) | undefined;
  /** Set if it may not wait as it asked to. */
  private refusalToWait: (() => UsherError) | undefined;
  private name = '';
  private manifest: ReturnType<typeof readManifest> | undefined;

  constructor(
    private readonly http: HttpExchange,
    readonly caller: Caller,
    private readonly namespace: string,
  ) {
    this.headers = { ...http.headers };
    ({ receivedAt: this.receivedAt, signal: this.signal, replyHeaders: this.replyHeaders } = http);
  }

  requestBytes(): number {
    return this.http.requestBytes();
  }

  isOpen(): boolean {
    return this.http.isOpen();
  }

  onUnsent(tell: () => void): void {
    this.http.onUnsent(tell);
  }

  async read(parse: Parse, setup: KubernetesSetup): Promise<Field> {
    const { dialect, budget, slots } = setup;
    const { http, headers, namespace } = this;
    const body = await http.body(MAX_REQUEST_BYTES, budget);
    const value = await parse(body);
    // An empty object asks for any server, which an empty file must not do.
    if (value === undefined || value === null || body.every((byte) => byte <= SPACE)) throw invalid('body', 'is empty');
    const manifest = this.readObject(new Field(value, dialect), setup);
    for (const [header, text] of Object.entries(manifest.headers)) {
      if ((headers[header] ??= text) !== text)
        throw invalid(annotationFieldFor(header), `differs from the header ${header}`);
    }
    headers['grpc-timeout'] = `${allowedMs(http.query)}m`;
    this.manifest = manifest;
    if (slots) await this.takeSlot(slots);
    // Another cluster may run Agones, where a dry run takes a server.
    const skipsPolicies = http.query.has('dryRun') && manifest.object.spec?.multiClusterSetting?.enabled;
    if (skipsPolicies) addWarning(this.replyHeaders, 'a dry run does not follow allocation policies');
    return new Field({ ...manifest.request, namespace, ...(skipsPolicies && { multiClusterSetting: null }) }, dialect);
  }

  succeed(status: AllocationStatus): void {
    const { metadata, spec } = this.manifest?.object ?? {};
    const object = {
      kind: KIND,
      apiVersion: GROUP_VERSION,
      metadata: {
        ...metadata,
        ...(status.gameServerName && { name: status.gameServerName }),
        namespace: this.namespace,
        creationTimestamp: new Date().toISOString().replace(/\.\d+/, ''),
      },
      spec: replySpec(spec),
      status,
    };
    this.http.send(201, `${stringify(object) ?? ''}\n`);
  }

  fail(thrown: UsherError): void {
    const { http, manifest } = this;
    // A wait that was cut short must not pass for "no capacity".
    const error = thrown.code === 'NO_CAPACITY' ? (this.refusalToWait?.() ?? thrown) : thrown;
    const { code, message, field = 'request' } = error;
    const state = STATES[code];
    if (state) {
      addWarning(this.replyHeaders, withObjectSelectors(message));
      this.succeed(unallocatedStatus(state));
    } else if (code !== 'INVALID_ARGUMENT') sendError(http, error);
    else if (http.requestBytes() > MAX_REQUEST_BYTES) sendStatus(http, 413, message);
    else if (field === 'body') sendStatus(http, 400, message);
    else {
      const problem = message.startsWith(`${field}: `) ? message.slice(field.length + 2) : message;
      // Until it has been read, an error already names a place in the object.
      if (!manifest) sendInvalid(http, field, problem, this.name);
      else if (!Object.hasOwn(manifest.headers, field)) sendInvalid(http, objectFieldFor(field), problem, this.name);
      // Other problems may quote the caller's text.
      else sendInvalid(http, annotationFieldFor(field), problem.replace(/^needs .*/, withAnnotationNames), this.name);
    }
  }

  end(): void {
    this.giveUpSlot?.();
  }

  private readObject(object: Field, { ignoredField }: KubernetesSetup): ReturnType<typeof readManifest> {
    this.name = object.get('metadata').get('name').string();
    const ignored: string[] = [];
    let meantForSpec: string | undefined;
    const manifest = readManifest(object, (parent, name, known) => {
      const { path } = parent.get(name);
      if (ignored.length < MOST_FIELDS_NAMED) ignored.push(quote(path));
      if (!isMeantForSpec(parent, name)) return;
      if (object.dialect === 'json') throw parent.unknown(name, known);
      meantForSpec ??= path;
    });
    if (ignored.length > 0) addWarning(this.replyHeaders, `ignored unknown fields: ${ignored.join(', ')}`);
    if (meantForSpec) ignoredField(meantForSpec.slice(0, 200), clientOf(this.caller));
    return manifest;
  }

  /** Where too many calls wait, this one is served only if that needs no wait. */
  private async takeSlot(slots: Slots): Promise<void> {
    const { headers, http } = this;
    const waitMs = Math.min(parseDuration(String(headers[WAIT] ?? '')) ?? 0, allowedMs(http.query));
    const awaitsGame = headers[CALL_OPTIONS.replyWhen.header] !== undefined;
    if ((waitMs > 0 || awaitsGame) && !http.query.has('dryRun')) {
      this.giveUpSlot = slots.letWait();
      if (this.giveUpSlot) return;
      if (awaitsGame) throw slots.refusalToWait(waitMs);
      this.refusalToWait = () => slots.refusalToWait(waitMs);
      headers[WAIT] = '0s';
    }
    this.giveUpSlot = await slots.letWork(this.namespace);
  }
}

async function dryRun(api: Calls, ...call: Parameters<Calls['DryRun']>): Promise<AllocationStatus> {
  const { allocation, unanswered, shortfalls } = await api.DryRun(...call);
  if (allocation) return allocatedStatus(allocation);
  const [silent] = unanswered;
  const reasons = shortfalls.map(({ selector, matchedLabels, ruledOut }) =>
    describeMatches(selector, matchedLabels, ruledOut),
  );
  if (!silent) throw new UsherError('NO_CAPACITY', `${NO_CAPACITY_PREFIX}: ${reasons.join('; ')}`);
  throw new UsherError('UNAVAILABLE', `cluster ${silent.cluster} did not answer: ${silent.cause}`);
}

export function createAllocation(
  api: Calls,
  setup: KubernetesSetup,
  http: HttpExchange,
  { caller, namespace }: { readonly caller: Caller; readonly namespace: string },
): void {
  const [type = ''] = (http.headers['content-type'] ?? 'application/json').split(';');
  const parse = PARSERS.get(type.trim().toLowerCase());
  const dryRuns = http.query.getAll('dryRun');
  if (!parse) sendStatus(http, 415, `the body must be ${[...PARSERS.keys()].join(' or ')}, not ${quote(type)}`);
  else if (dryRuns.some((each) => each !== 'All')) sendInvalid(http, 'dryRun', 'must be All');
  else {
    const creation = new Creation(http, caller, namespace);
    const input = () => creation.read(parse, setup);
    void (dryRuns.length > 0 ? dryRun(api, input, creation) : api.Allocate(input, creation).then(allocatedStatus))
      .then(creation.succeed.bind(creation), (thrown: unknown) => {
        creation.fail(asUsherError(thrown));
      })
      .finally(creation.end.bind(creation));
  }
}
