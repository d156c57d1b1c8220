import { isDeepStrictEqual } from 'node:util';
import { LAST_APPLIED, pathOf, type Maybe, type ObjectMeta } from '../store/kubernetes/objects.js';
import { KEEP, LABELS, NamedObject, RBAC, type Api, type Owner } from './objects.js';

export type Files = Readonly<Partial<Record<'tls.crt' | 'tls.key' | 'ca.crt' | 'client-ca.crt', string>>>;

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

/** Reads and writes TLS Secrets. */
export class Secrets {
  constructor(private readonly api: Api) {}

  async read(namespace: string, name: string): Promise<StoredSecret> {
    const found = await this.secret(namespace, name).read();
    const files = mapValues(found?.data ?? {}, (value) => Buffer.from(value, 'base64').toString());
    return { namespace, name, metadata: found?.metadata, files };
  }

  async roleAsOwner(namespace: string, name: string): Promise<Owner | undefined> {
    const [path, what] = [pathOf(`/apis/${RBAC}`, 'roles', namespace, name), `the Role ${namespace}/${name}`];
    const role = await new NamedObject<{ metadata: { uid: string } }>(this.api, path, what).read();
    return role && { apiVersion: RBAC, kind: 'Role', name, uid: role.metadata.uid };
  }

  /** Does nothing if the Secret already holds this. Fails if it has been made or changed since it was read. */
  async write(stored: StoredSecret, { files, annotations: given, owner }: SecretContent): Promise<void> {
    const { namespace, name, metadata } = stored;
    const annotations = { ...KEEP, ...given };
    const holds = (all: Maybe<object>, part: object) => isDeepStrictEqual({ ...all, ...part }, all);
    const hasOwner = !owner || metadata?.ownerReferences?.some(({ uid }) => uid === owner.uid);
    if (holds(stored.files, files) && holds(metadata?.annotations, annotations) && hasOwner) return;

    const secret = this.secret(namespace, name);
    const data = mapValues(files, (text) => Buffer.from(text).toString('base64'));
    const ownerReferences = owner && [owner];
    if (metadata) {
      // That annotation holds the private key as it was first applied, and tools print it freely.
      const cleared = { ...annotations, [LAST_APPLIED]: null };
      const { resourceVersion } = metadata;
      await secret.merge({ metadata: { resourceVersion, annotations: cleared, ownerReferences }, data });
    } else {
      await secret.create({
        apiVersion: 'v1',
        kind: 'Secret',
        type: 'kubernetes.io/tls',
        metadata: { name, labels: LABELS, annotations, ownerReferences },
        data,
      });
    }
  }

  private secret(namespace: string, name: string): NamedObject<{ metadata: ObjectMeta; data?: Maybe<object> }> {
    return new NamedObject(this.api, pathOf('/api/v1', 'secrets', namespace, name), `the Secret ${namespace}/${name}`);
  }
}
