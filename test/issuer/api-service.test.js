// The issuer's rules for the APIService, on fake time and an API server in memory.
import { afterEach, beforeEach, describe, expect, it, vi } from 'vitest';
import { ApiService } from '../../dist/issuer/api-service.js';
import { Backend } from '../../dist/issuer/backend.js';
import { base64 } from '../support/policies.js';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

const NAMES = { namespace: 'usher', service: 'control-plane', deployment: 'allocator', secret: 'tls' };
const CONSENT = { 'usher.dev/hand-over-to': 'usher/control-plane' };
const AGONES = {
  metadata: { labels: { 'app.kubernetes.io/managed-by': 'Helm' }, annotations: { 'meta.helm.sh/release-name': 'a' } },
  spec: { service: { namespace: 'agones', name: 'agones', port: 8081 }, caBundle: base64("Agones' CA") },
};
const annotated = (object, more) => merged(object, { metadata: { annotations: more } });
const HUNG_UP = { status: 503, text: JSON.stringify({ message: 'error trying to reach service: EOF' }) };
const SERVED = { status: 200, text: '{}' };

function merged(held, patch) {
  if (typeof patch !== 'object' || Array.isArray(patch)) return patch;
  const keys = Object.keys({ ...held, ...patch }).filter((key) => patch[key] !== null);
  return Object.fromEntries(keys.map((key) => [key, key in patch ? merged(held?.[key], patch[key]) : held[key]]));
}

/** `throughUsher` answers a call while the APIService leads to Usher. A trial connection is always hung up on. */
function clusterWith(stored, throughUsher = () => SERVED) {
  const cluster = { stored, throughUsher, changes: [], pods: { replicas: 2, updatedReplicas: 2, readyReplicas: 2 } };
  const found = (object) => (object ? { status: 200, text: JSON.stringify(object) } : { status: 404, text: '' });
  async function request({ method, path, body }) {
    if (path.endsWith('/proxy/')) return HUNG_UP;
    if (path.startsWith('/apis/allocation')) {
      cluster.hasFailed = true;
      const reply = await cluster.throughUsher();
      cluster.hasFailed = reply !== SERVED;
      return reply;
    }
    if (path.includes('/secrets/')) return found({ data: { 'ca.crt': base64("Usher's CA") } });
    if (path.includes('/clusterroles/')) return found({ metadata: { uid: 'role' } });
    if (path.includes('/deployments/')) return found({ metadata: {}, spec: { replicas: 2 }, status: cluster.pods });
    if (method === 'GET')
      return found(cluster.stored && merged(cluster.stored, { metadata: { resourceVersion: '1' } }));
    const { metadata: { resourceVersion, ...metadata } = {}, ...patch } = JSON.parse(body ?? '{}');
    // While calls fail, the API server keeps rewriting the status.
    const isFailing = cluster.stored?.spec.service.name === NAMES.service && cluster.hasFailed;
    if (resourceVersion && isFailing) return { status: 409, text: 'conflict' };
    cluster.stored = method === 'DELETE' ? undefined : merged(cluster.stored, { ...patch, metadata });
    cluster.writtenAt = performance.now();
    return SERVED;
  }
  const changed = (change) => cluster.changes.push(change);
  let issuer;
  cluster.restart = () => {
    issuer = new ApiService({ request }, { ...NAMES, ownerRole: 'owner' }, new Backend({ request }, NAMES), changed);
  };
  /** Passes 20 s apart. Resolves to the last one's problem. */
  cluster.passes = async (count) => {
    let problem;
    for (let pass = 0; pass < count; pass++) {
      const outcome = issuer.pass().catch(({ message }) => message);
      await vi.advanceTimersByTimeAsync(20_000);
      problem = await Promise.race([outcome, 'it has not ended']);
    }
    return problem;
  };
  cluster.restart();
  return cluster;
}

describe('a take-over', () => {
  it('needs consent, and every Pod of a finished rollout', async () => {
    const cluster = clusterWith(AGONES);
    expect(await cluster.passes(2)).toContain('is left alone');
    cluster.stored = annotated(AGONES, CONSENT);
    cluster.pods.updatedReplicas = 1;
    expect([await cluster.passes(2), cluster.changes]).toEqual([expect.stringContaining('every Pod'), []]);
  });

  it.each([
    ['at once', () => true],
    ['after 3 s', (ms) => ms > 3000],
    ['but for a blip', (ms) => ms < 8000 || ms > 11_000],
  ])('stands if calls get through %s, and is not undone by a later outage', async (_name, isServed) => {
    const cluster = clusterWith(annotated(AGONES, CONSENT));
    cluster.throughUsher = () => (isServed(performance.now() - cluster.writtenAt) ? SERVED : HUNG_UP);
    expect(await cluster.passes(2)).toBeUndefined();
    cluster.throughUsher = () => HUNG_UP;
    await cluster.passes(3);
    expect([cluster.stored.spec.service.name, cluster.changes.length]).toEqual([NAMES.service, 2]);
  });

  it.each([
    ['are hung up on', () => HUNG_UP],
    ['get no answer', () => Promise.reject(new Error('no answer within 2 s'))],
    ['still went to Agones at first', (ms) => (ms < 5000 ? SERVED : HUNG_UP)],
  ])('is undone, whole and for good, if calls %s', async (_name, answer) => {
    const cluster = clusterWith(annotated(AGONES, CONSENT));
    cluster.throughUsher = () => answer(performance.now() - cluster.writtenAt);
    expect(await cluster.passes(6)).toMatch(/leads to agones\/agones.*was put back.*(EOF|no answer)/);
    expect(cluster.changes).toEqual(['took it over from agones/agones', 'put the earlier backend back']);
    expect(annotated(cluster.stored, { 'usher.dev/hand-over-failed': null })).toEqual(AGONES);
  });

  it('is undone by the next issuer, if this one ends during the trial', async () => {
    const cluster = clusterWith(annotated(AGONES, CONSENT), () => new Promise(() => {}));
    expect(await cluster.passes(2)).toBe('it has not ended');
    cluster.throughUsher = () => HUNG_UP;
    cluster.restart();
    await cluster.passes(1);
    expect(cluster.stored.spec).toEqual(AGONES.spec);
  });

  it('is tried again with a new consent', async () => {
    const cluster = clusterWith(annotated(AGONES, CONSENT), () => HUNG_UP);
    await cluster.passes(2);
    Object.assign(cluster, { stored: annotated(cluster.stored, CONSENT), throughUsher: () => SERVED });
    expect(await cluster.passes(2)).toBeUndefined();
    expect(Object.keys(cluster.stored.metadata.annotations).filter((key) => key.startsWith('usher.dev'))).toEqual([]);
  });

  it("leaves an operator's own way back alone", async () => {
    const cluster = clusterWith(annotated(AGONES, CONSENT), () => {
      cluster.stored = merged(cluster.stored, { spec: { service: { name: 'another' } } });
      return HUNG_UP;
    });
    await cluster.passes(3);
    expect([cluster.stored.spec.service.name, cluster.changes.at(-1)]).toEqual(['another', 'let go of it']);
  });
});

it('keeps an APIService of its own making on trial for as long as no answer comes', async () => {
  const cluster = clusterWith(undefined, () => Promise.reject(new Error('no answer within 2 s')));
  expect(await cluster.passes(4)).toContain('no answer');
  cluster.throughUsher = () => SERVED;
  expect([await cluster.passes(1), cluster.changes]).toEqual([
    undefined,
    ['created it', 'calls reach Usher through it'],
  ]);
});

it('deletes an APIService of its own making that leads nowhere, and makes five at most', async () => {
  const cluster = clusterWith(undefined, () => HUNG_UP);
  expect(await cluster.passes(30)).toContain('restart the issuer');
  expect([cluster.stored, cluster.changes.length]).toEqual([undefined, 10]);
});
