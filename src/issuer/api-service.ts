import { LAST_APPLIED, pathOf, type Maybe, type ObjectMeta } from '../store/kubernetes/objects.js';
import { SERVICE_PORT, type Backend } from './backend.js';
import { KEEP, LABELS, NamedObject, RBAC, type Api, type Owner } from './objects.js';
import { Secrets } from './secrets.js';

const API_VERSION = 'apiregistration.k8s.io/v1';
export const NAME = 'v1.allocation.agones.dev';
/** An operator's consent, good for one take-over. Its value is the new Service, as namespace/name. */
export const HAND_OVER = 'usher.dev/hand-over-to';
/** There until calls have got through: the patch that undoes the take-over, or nothing where the issuer created it. */
const ON_TRIAL = 'usher.dev/on-trial';
/** Why the last take-over was undone. */
export const HAND_OVER_FAILED = 'usher.dev/hand-over-failed';
/** By one process. Each failed one stops the deletion of namespaces for a few seconds. */
const MOST_CREATIONS = 5;
/** When the caBundle gained a CA, while it still holds the one before. */
const NEW_CA_AT = 'usher.dev/new-ca-at';
/** Pods get a changed Secret in a minute or two, and show the old CA's certificate until then. */
const OLD_CA_MS = 600_000;
/** With these, Helm would adopt the APIService again unasked, and cert-manager would write its own caBundle. */
const EARLIER_CLAIM = /^(?:meta\.helm\.sh\/|cert-manager\.io\/inject-)/;

export interface ApiServicePlan {
  readonly namespace: string;
  readonly service: string;
  /** Its ca.crt verifies the Pods. */
  readonly secret: string;
  /** A ClusterRole. Kubernetes deletes the APIService with it. */
  readonly ownerRole: string | undefined;
}

export interface Stored {
  readonly metadata: ObjectMeta;
  readonly spec: {
    readonly service?: Maybe<{ namespace: string; name: string; port?: number }>;
    readonly caBundle?: string;
    readonly insecureSkipTLSVerify?: boolean;
  };
  readonly status?: { readonly conditions?: readonly { type: string; status: string; message?: string }[] };
}

const encode = (text: string): string => Buffer.from(text).toString('base64');
export const holderOf = ({ spec: { service } }: Stored) =>
  service ? `${service.namespace}/${service.name}` : 'the API server itself';
const removing = (keys: readonly string[]) => Object.fromEntries(keys.map((key) => [key, null]));

interface Patch {
  readonly metadata: { readonly labels: object; readonly annotations: object; readonly ownerReferences: unknown };
  readonly spec: object;
}

/** The patch that puts back what `patch` changes in `stored`. */
function undoing({ metadata, spec }: Stored, patch: Patch): Patch {
  const before = (changes: object, held: Maybe<Record<string, unknown>>) =>
    Object.fromEntries(Object.keys(changes).map((key) => [key, held?.[key] ?? null]));
  return {
    metadata: {
      labels: before(patch.metadata.labels, metadata.labels),
      // The consent stays used up, or the take-over would go round for ever.
      annotations: before(patch.metadata.annotations, { ...metadata.annotations, [HAND_OVER]: null }),
      ownerReferences: metadata.ownerReferences ?? null,
    },
    spec: before(patch.spec, spec),
  };
}

/**
 * Keeps the APIService for GameServerAllocation. The chart cannot render it: the Service and the caBundle must change
 * in one write, and only once the Pods are ready. A pass writes at most twice.
 */
export class ApiService {
  private readonly object: NamedObject<Stored>;
  private failedCreations = { count: 0, cause: '' };

  constructor(
    private readonly api: Api,
    private readonly plan: ApiServicePlan,
    private readonly backend: Backend,
    private readonly changed: (change: string) => void,
    private readonly now = Date.now,
  ) {
    this.object = new NamedObject(
      api,
      pathOf(`/apis/${API_VERSION}`, 'apiservices', '', NAME),
      `the APIService ${NAME}`,
    );
  }

  async pass(): Promise<void> {
    const stored = await this.object.read();
    if (!stored) return this.create();
    const { own } = this;
    const { annotations } = stored.metadata;
    const holder = holderOf(stored);
    if (holder === own) return annotations?.[ON_TRIAL] === undefined ? this.keep(stored) : this.tryOut();
    if (annotations?.[HAND_OVER] === own) return this.takeOver(stored, holder);
    await this.letGo(stored);
    const failure = annotations?.[HAND_OVER_FAILED];
    const why = failure === undefined ? '' : ` It was put back, because calls did not reach Usher: ${failure}.`;
    throw new Error(
      `the APIService ${NAME} leads to ${holder}, and is left alone.${why} To hand it over, see docs/migrating.md: ` +
        `kubectl annotate --overwrite apiservice ${NAME} ${HAND_OVER}=${own}`,
    );
  }

  private get own(): string {
    return `${this.plan.namespace}/${this.plan.service}`;
  }

  private async create(): Promise<void> {
    const { count, cause } = this.failedCreations;
    if (count >= MOST_CREATIONS)
      throw new Error(
        `calls did not reach Usher through the APIService ${NAME}: ${cause}. Mend that, and restart the issuer`,
      );
    await this.backend.requireReady('any');
    const [ca, ownerReferences] = [await this.ca(), await this.owners()];
    await this.object.create({
      apiVersion: API_VERSION,
      kind: 'APIService',
      metadata: { name: NAME, labels: LABELS, annotations: { ...KEEP, [ON_TRIAL]: '' }, ownerReferences },
      // The priorities are those of Agones.
      spec: {
        group: 'allocation.agones.dev',
        version: 'v1',
        groupPriorityMinimum: 1000,
        versionPriority: 15,
        ...this.route(ca),
      },
    });
    this.changed('created it');
    await this.tryOut();
  }

  private async takeOver(stored: Stored, holder: string): Promise<void> {
    await this.backend.requireReady('all');
    const claim = this.claim(stored, await this.ca(), await this.owners(), null);
    const annotations = { ...claim.metadata.annotations, [ON_TRIAL]: JSON.stringify(undoing(stored, claim)) };
    await this.write(stored, { ...claim, metadata: { ...claim.metadata, annotations } });
    this.changed(`took it over from ${holder}`);
    await this.tryOut();
  }

  /** Only calls through the APIService prove the whole way. If they fail, what was there before comes back. */
  private async tryOut(): Promise<void> {
    const outcome = await this.backend.trial();
    const stored = await this.object.read();
    const wayBack = stored?.metadata.annotations?.[ON_TRIAL];
    if (!stored || wayBack === undefined || holderOf(stored) !== this.own)
      throw new Error(`someone else changed the APIService ${NAME} during its trial`);
    if (outcome.answer === 'served') {
      await this.object.merge({ metadata: { annotations: removing([ON_TRIAL]) } });
      this.changed('calls reach Usher through it');
      return;
    }
    const { answer, cause: failure } = outcome;
    // The earlier backend is a safe choice in doubt. Having none at all is not.
    if (wayBack === '' && answer === 'unknown') throw new Error(`the APIService ${NAME} is still on trial: ${failure}`);
    // These name no version, because the API server keeps rewriting the status of an APIService that fails.
    if (wayBack === '') {
      await this.object.delete();
      this.failedCreations = { count: this.failedCreations.count + 1, cause: failure };
    } else {
      const { metadata, spec } = JSON.parse(wayBack) as Patch;
      const annotations = { ...metadata.annotations, [ON_TRIAL]: null, [HAND_OVER_FAILED]: failure };
      await this.object.merge({ metadata: { ...metadata, annotations }, spec });
    }
    this.changed(wayBack === '' ? 'deleted it again' : 'put the earlier backend back');
    throw new Error(`calls did not reach Usher through the APIService ${NAME}: ${failure}`);
  }

  private async keep(stored: Stored): Promise<void> {
    const { metadata, spec, status } = stored;
    const [ca, owners] = [await this.ca(), await this.owners()];
    const held = Buffer.from(spec.caBundle ?? '', 'base64').toString();
    const newCaAt = metadata.annotations?.[NEW_CA_AT] ?? null;
    const isOldCaKept = held.includes(ca) && this.now() - Date.parse(newCaAt ?? '') < OLD_CA_MS;
    // A consent that stayed would undo the way back.
    const isMarked =
      metadata.annotations?.[HAND_OVER] !== this.own &&
      owners.every(({ uid }) => metadata.ownerReferences?.some((each) => each.uid === uid)) &&
      Object.entries(KEEP).every(([key, value]) => metadata.annotations?.[key] === value);
    if (!held.includes(ca)) {
      await this.write(stored, this.claim(stored, ca + held, owners, new Date(this.now()).toISOString()));
      this.changed('added the CA to its caBundle');
    } else if (!isMarked || spec.service?.port !== SERVICE_PORT || (held !== ca && !isOldCaKept)) {
      await this.write(stored, this.claim(stored, isOldCaKept ? held : ca, owners, isOldCaKept ? newCaAt : null));
      this.changed('brought it up to date');
    }
    const available = status?.conditions?.find(({ type }) => type === 'Available');
    if (available?.status !== 'True') {
      throw new Error(`the APIService ${NAME} is not available: ${available?.message ?? 'it has not been tried yet'}`);
    }
  }

  private claim({ metadata }: Stored, cas: string, ownerReferences: Owner[], newCaAt: string | null): Patch {
    const earlier = Object.keys(metadata.annotations ?? {}).filter((key) => EARLIER_CLAIM.test(key));
    const consent = metadata.annotations?.[HAND_OVER] === this.own ? [HAND_OVER] : [];
    // KEEP also stops the earlier holder's Helm release from deleting it.
    const dropped = removing([...earlier, ...consent, LAST_APPLIED, HAND_OVER_FAILED]);
    return {
      metadata: { labels: LABELS, annotations: { ...dropped, ...KEEP, [NEW_CA_AT]: newCaAt }, ownerReferences },
      spec: { ...this.route(cas), insecureSkipTLSVerify: null },
    };
  }

  private write({ metadata: { resourceVersion } }: Stored, { metadata, spec }: Patch): Promise<void> {
    return this.object.merge({ metadata: { ...metadata, resourceVersion }, spec });
  }

  /** Someone has pointed it elsewhere, so uninstalling Usher must no longer delete it. */
  private async letGo({ metadata: { resourceVersion, ownerReferences } }: Stored): Promise<void> {
    const all = ownerReferences ?? [];
    const others = all.filter(({ kind, name }) => kind !== 'ClusterRole' || name !== this.plan.ownerRole);
    if (others.length === all.length) return;
    const annotations = removing([...Object.keys(KEEP), NEW_CA_AT, ON_TRIAL]);
    await this.object.merge({ metadata: { resourceVersion, annotations, ownerReferences: others } });
    this.changed('let go of it');
  }

  private route(cas: string): object {
    const { namespace, service: name } = this.plan;
    return { service: { namespace, name, port: SERVICE_PORT }, caBundle: encode(cas) };
  }

  private async ca(): Promise<string> {
    const { namespace, secret } = this.plan;
    const ca = (await new Secrets(this.api).read(namespace, secret)).files['ca.crt'];
    if (!ca) throw new Error(`the APIService waits for ca.crt in the Secret ${namespace}/${secret}`);
    return ca;
  }

  private async owners(): Promise<Owner[]> {
    const { ownerRole: name } = this.plan;
    if (name === undefined) return [];
    const [path, what] = [pathOf(`/apis/${RBAC}`, 'clusterroles', '', name), `the ClusterRole ${name}`];
    const role = await new NamedObject<{ metadata: { uid: string } }>(this.api, path, what).read();
    if (!role) throw new Error(`${what} is gone, and without it nothing would delete the APIService`);
    return [{ apiVersion: RBAC, kind: 'ClusterRole', name, uid: role.metadata.uid }];
  }
}
