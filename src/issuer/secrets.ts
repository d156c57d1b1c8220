import { randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import type { ApiClient } from '../store/kubernetes/client/api-client.js';
import { describeReply, type ApiRequest } from '../store/kubernetes/client/api-exchange.js';
import { pathOf, type Maybe, type ObjectMeta } from '../store/kubernetes/objects.js';

const TIMEOUT_MS = 15_000;

/** The chart does not render these Secrets, so its tools would take them for leftovers. */
const KEEP = {
  'helm.sh/resource-policy': 'keep',
  'argocd.argoproj.io/sync-options': 'Prune=false',
  'argocd.argoproj.io/compare-options': 'IgnoreExtraneous',
};
/** Holds the private key as it was first applied, in an annotation that tools print freely. */
const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';

export type Files = Readonly<Partial<Record<'tls.crt' | 'tls.key' | 'ca.crt', string>>>;
export type Owner = NonNullable<ObjectMeta['ownerReferences']>[number];

export interface SecretContent {
  readonly files: Files;
  readonly annotations?: Readonly<Record<string, string>>;
  /** Kubernetes deletes the Secret with this. */
  readonly owner?: Owner | undefined;
}

/** A Secret as it was read. It has no `metadata` and no files if it does not exist. */
export interface StoredSecret {
  readonly namespace: string;
  readonly name: string;
  readonly metadata: ObjectMeta | undefined;
  readonly files: Files;
}

const mapValues = (record: object, convert: (value: string) => string): Record<string, string> =>
  Object.fromEntries(Object.entries(record).map(([key, value]) => [key, convert(value as string)]));

/** Reads and writes TLS Secrets by name, so that a Role can name them too. */
export class Secrets {
  constructor(private readonly api: ApiClient) {}

  async read(namespace: string, name: string): Promise<StoredSecret> {
    const path = pathOf('/api/v1', 'secrets', namespace, name);
    const found = await this.get<{ metadata: ObjectMeta; data?: Maybe<object> }>(
      path,
      `the Secret ${namespace}/${name}`,
    );
    const files = mapValues(found?.data ?? {}, (value) => Buffer.from(value, 'base64').toString());
    return { namespace, name, metadata: found?.metadata, files };
  }

  async roleAsOwner(namespace: string, name: string): Promise<Owner | undefined> {
    const apiVersion = 'rbac.authorization.k8s.io/v1';
    const path = pathOf(`/apis/${apiVersion}`, 'roles', namespace, name);
    const role = await this.get<{ metadata: { uid: string } }>(path, `the Role ${namespace}/${name}`);
    return role && { apiVersion, kind: 'Role', name, uid: role.metadata.uid };
  }

  /** Does nothing if the Secret already holds this. Fails if it has been made or changed since it was read. */
  async write(stored: StoredSecret, { files, annotations: given, owner }: SecretContent): Promise<void> {
    const { namespace, name, metadata } = stored;
    const annotations = { ...KEEP, ...given };
    const holds = (all: Maybe<object>, part: object) => isDeepStrictEqual({ ...all, ...part }, all);
    const hasOwner = !owner || metadata?.ownerReferences?.some(({ uid }) => uid === owner.uid);
    if (holds(stored.files, files) && holds(metadata?.annotations, annotations) && hasOwner) return;

    const path = pathOf('/api/v1', 'secrets', namespace, name);
    const data = mapValues(files, (text) => Buffer.from(text).toString('base64'));
    const ownerReferences = owner && [owner];
    const request: Omit<ApiRequest, 'method' | 'timeoutMs'> = metadata
      ? {
          path: `${path}?fieldManager=usher-issuer`,
          contentType: 'application/merge-patch+json',
          body: JSON.stringify({
            metadata: {
              resourceVersion: metadata.resourceVersion,
              annotations: { ...annotations, [LAST_APPLIED]: null },
              ownerReferences,
            },
            data,
          }),
        }
      : {
          // A Role can limit an apply to one name, but not a POST. Under a new manager it overwrites nobody's data.
          path: `${path}?fieldManager=usher-issuer-${randomUUID()}`,
          contentType: 'application/apply-patch+yaml',
          body: JSON.stringify({
            apiVersion: 'v1',
            kind: 'Secret',
            type: 'kubernetes.io/tls',
            metadata: {
              name,
              labels: { 'app.kubernetes.io/managed-by': 'usher-issuer' },
              annotations,
              ownerReferences,
            },
            data,
          }),
        };
    const reply = await this.api.request({ ...request, method: 'PATCH', timeoutMs: TIMEOUT_MS });
    if (reply.status >= 300) throw new Error(`cannot write the Secret ${namespace}/${name}: ${describeReply(reply)}`);
  }

  private async get<T>(path: string, what: string): Promise<T | undefined> {
    const reply = await this.api.request({ method: 'GET', path, timeoutMs: TIMEOUT_MS });
    if (reply.status === 404) return undefined;
    if (reply.status !== 200) throw new Error(`cannot read ${what}: ${describeReply(reply)}`);
    return JSON.parse(reply.text) as T;
  }
}
