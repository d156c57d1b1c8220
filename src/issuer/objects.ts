import { randomUUID } from 'node:crypto';
import type { ApiClient } from '../store/kubernetes/client/api-client.js';
import { describeReply } from '../store/kubernetes/client/api-exchange.js';
import type { ObjectMeta } from '../store/kubernetes/objects.js';

export const TIMEOUT_MS = 15_000;
export const RBAC = 'rbac.authorization.k8s.io/v1';

/** The chart does not render what the issuer writes, so its tools would take that for leftovers. */
export const KEEP = {
  'helm.sh/resource-policy': 'keep',
  'argocd.argoproj.io/sync-options': 'Prune=false',
  'argocd.argoproj.io/compare-options': 'IgnoreExtraneous',
};
export const LABELS = { 'app.kubernetes.io/managed-by': 'usher-issuer' };
/** On the allocator's Pods: the Secret with the command line's client certificate. */
export const OPERATOR_SECRET = 'usher.dev/operator-secret';

export type Api = Pick<ApiClient, 'request'>;
export type Owner = NonNullable<ObjectMeta['ownerReferences']>[number];

/** One object, read and written by its name, so that a Role can name it too. */
export class NamedObject<T> {
  constructor(
    private readonly api: Api,
    private readonly path: string,
    /** For messages. */
    private readonly what: string,
  ) {}

  async read(): Promise<T | undefined> {
    const reply = await this.api.request({ method: 'GET', path: this.path, timeoutMs: TIMEOUT_MS });
    if (reply.status === 404) return undefined;
    if (reply.status !== 200) throw new Error(`cannot read ${this.what}: ${describeReply(reply)}`);
    return JSON.parse(reply.text) as T;
  }

  /** A Role can limit an apply to one name, but not a POST. Under a new manager it overwrites nobody's data. */
  create(object: object): Promise<void> {
    return this.send(`usher-issuer-${randomUUID()}`, 'application/apply-patch+yaml', object);
  }

  merge(patch: object): Promise<void> {
    return this.send('usher-issuer', 'application/merge-patch+json', patch);
  }

  async delete(): Promise<void> {
    const reply = await this.api.request({ method: 'DELETE', path: this.path, timeoutMs: TIMEOUT_MS });
    if (reply.status >= 300) throw new Error(`cannot delete ${this.what}: ${describeReply(reply)}`);
  }

  private async send(manager: string, contentType: string, content: object): Promise<void> {
    const [path, body] = [`${this.path}?fieldManager=${manager}`, JSON.stringify(content)];
    const reply = await this.api.request({ method: 'PATCH', path, contentType, body, timeoutMs: TIMEOUT_MS });
    if (reply.status >= 300) throw new Error(`cannot write ${this.what}: ${describeReply(reply)}`);
  }
}
