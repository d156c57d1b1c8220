// One release of the chart, as the checks see it.
import type {
  V1Deployment,
  V1Pod,
  V1SelfSubjectAccessReview,
  V1ResourceAttributes,
} from '../store/kubernetes/stock-objects.js';
import { parseBoolean } from '../base/parsing/boolean.js';
import { TIMEOUT_MS } from '../issuer/objects.js';
import { settingIn, USER_AGENT, type Member, type Release } from '../join/member.js';
import { ApiClient } from '../store/kubernetes/client/api-client.js';
import { describeReply, type ApiReply, type ApiRequest } from '../store/kubernetes/client/api-exchange.js';
import { pathOf, type KubernetesObject } from '../store/kubernetes/objects.js';

export const isReady = ({ status }: V1Pod): boolean =>
  status?.conditions?.some((each) => each.type === 'Ready' && each.status === 'True') === true;

export const placeOf = ({ metadata }: KubernetesObject): string => `${metadata.namespace ?? ''}/${metadata.name}`;

export class Install {
  /** The Deployment's, which begins the names of its Secrets. */
  readonly name: string;
  /** A Pod as the Deployment makes it now. */
  readonly template: V1Pod;
  /** Empty if it serves all. */
  readonly namespaces: readonly string[];
  readonly account: { readonly user: string; readonly groups: string[] };
  private readonly lists = new Map<string, Promise<unknown[]>>();

  constructor(
    readonly member: Member,
    readonly release: Release,
    readonly deployment: V1Deployment,
    /** Without those that are leaving. */
    readonly pods: readonly V1Pod[],
    /** For an install that admits only tokens. */
    readonly token: string | undefined,
  ) {
    const { namespace } = release;
    const { metadata, spec } = deployment.spec?.template ?? {};
    this.name = deployment.metadata?.name ?? '';
    this.template = { metadata: { ...metadata, namespace }, ...(spec && { spec }) };
    this.namespaces =
      this.setting('NAMESPACES')
        ?.split(',')
        .map((each) => each.trim()) ?? [];
    this.account = {
      user: `system:serviceaccount:${namespace}:${spec?.serviceAccountName ?? 'default'}`,
      groups: ['system:serviceaccounts', `system:serviceaccounts:${namespace}`, 'system:authenticated'],
    };
  }

  /** The Service through which the API server and the Agones controller call. */
  get controlPlaneService(): string {
    return this.name.replace(/-allocator$/, '-control-plane');
  }

  get hasMtls(): boolean {
    return !this.isOn('DISABLE_TLS') && !this.isOn('DISABLE_MTLS');
  }

  setting(name: string): string | undefined {
    return settingIn(this.template.spec, name);
  }

  isOn(name: string): boolean {
    return parseBoolean(this.setting(name) ?? '') === true;
  }

  serves({ metadata }: KubernetesObject): boolean {
    return this.namespaces.length === 0 || this.namespaces.includes(metadata.namespace ?? '');
  }

  /** In all namespaces, or if the user may not list those, in the ones that Usher serves. None without the CRD. */
  list<T>(base: string, resource: string): Promise<T[]> {
    const listIn = async (namespace: string) =>
      (await this.member.read<{ items: T[] }>(pathOf(base, resource, namespace), resource))?.items ?? [];
    const list =
      this.lists.get(resource) ??
      listIn('').catch(async (error: unknown) => {
        if (this.namespaces.length === 0) throw error;
        return (await Promise.all(this.namespaces.map(listIn))).flat();
      });
    this.lists.set(resource, list);
    return list as Promise<T[]>;
  }

  fleets(): Promise<KubernetesObject[]> {
    return this.list('/apis/agones.dev/v1', 'fleets');
  }

  /** Those that it serves and that have Fleets, or else any that it serves. */
  async gameNamespaces(): Promise<[string, ...string[]]> {
    const served = (await this.fleets()).filter((fleet) => this.serves(fleet));
    const [first = this.namespaces[0] ?? 'default', ...others] = new Set(
      served.map((each) => each.metadata.namespace ?? ''),
    );
    return [first, ...others];
  }

  /** Whether Usher may do this, or with `isOwn`, the user. A review is answered, and not stored. */
  async may(resourceAttributes: V1ResourceAttributes, isOwn = false): Promise<boolean> {
    const reply = await this.member.api.request({
      method: 'POST',
      path: `/apis/authorization.k8s.io/v1/${isOwn ? 'self' : ''}subjectaccessreviews`,
      contentType: 'application/json',
      body: JSON.stringify({ spec: { resourceAttributes, ...(!isOwn && this.account) } }),
      timeoutMs: TIMEOUT_MS,
    });
    if (reply.status !== 201) throw new Error(`cannot review rights: ${describeReply(reply)}`);
    return (JSON.parse(reply.text) as V1SelfSubjectAccessReview).status?.allowed === true;
  }

  /** Sends a request as Usher's ServiceAccount. */
  async asUsher(request: Omit<ApiRequest, 'timeoutMs'>): Promise<ApiReply> {
    const { connection } = this.member;
    const [namespace, name] = [this.release.namespace, this.account.user.replace(/.*:/, '')];
    if (!(await this.may({ verb: 'impersonate', resource: 'serviceaccounts', namespace, name }, true)))
      throw new Error(`you may not impersonate the ServiceAccount ${namespace}/${name}`);
    const credentials = async () => {
      const own = await connection.credentials();
      const headers = Object.entries(own.headers).filter(([header]) => !header.startsWith('impersonate-'));
      return { ...own, headers: { ...Object.fromEntries(headers), 'impersonate-user': this.account.user } };
    };
    const api = new ApiClient({ ...connection, credentials }, USER_AGENT);
    return api.request({ ...request, timeoutMs: TIMEOUT_MS }).finally(api.close.bind(api));
  }

  kubectl(words: string): string {
    return `"kubectl -n ${this.release.namespace} ${words}"`;
  }
}
