import { messageOf } from '../protocol/errors.js';
import { Sleeper } from '../protocol/timing.js';
import { askAllocationApi, type AllocationApiState } from '../store/kubernetes/allocation-api.js';
import { describeReply } from '../store/kubernetes/client/api-exchange.js';
import { pathOf } from '../store/kubernetes/objects.js';
import { NamedObject, TIMEOUT_MS, type Api } from './objects.js';

export const SERVICE_PORT = 443;
/** Gives kube-proxy time to learn of Pods that have just become ready. */
const SETTLE_MS = 3000;
/** Long enough for every API server to have taken up a change to the APIService. */
const TRIAL_MS = 10_000;
/** Calls fail all this time, so it is only as long as a new APIService may need to turn available. */
const FAILING_MS = 4000;
const TRY_EVERY_MS = 500;
/** Go's words for a connection that the other end closed, after it was made. */
const HUNG_UP = /^error trying to reach service: (?!.*dial).*(?:EOF|reset by peer|broken pipe|closed)/;

interface Deployment {
  readonly metadata: { readonly generation: number };
  readonly spec: { readonly replicas: number };
  readonly status: Partial<Record<'observedGeneration' | 'replicas' | 'updatedReplicas' | 'readyReplicas', number>>;
}

function isRolledOut({ metadata, spec, status }: Deployment): boolean {
  const { observedGeneration, replicas = 0, updatedReplicas = 0, readyReplicas = 0 } = status;
  return observedGeneration === metadata.generation && updatedReplicas === replicas && readyReplicas >= spec.replicas;
}

/** The Pods that the APIService is to lead to. */
export class Backend {
  private readySince: number | undefined;
  private readonly sleeper = new Sleeper();

  constructor(
    private readonly api: Api,
    private readonly names: Readonly<Record<'namespace' | 'service' | 'deployment', string>>,
    private readonly now = () => performance.now(),
  ) {}

  /** Rejects, with the reason, unless calls can be sent there. `all` also asks that no rollout is under way. */
  async requireReady(pods: 'any' | 'all'): Promise<void> {
    const { namespace, deployment: name } = this.names;
    const [path, what] = [pathOf('/apis/apps/v1', 'deployments', namespace, name), `the Deployment ${name}`];
    const deployment = await new NamedObject<Deployment>(this.api, path, what).read();
    const isReady = deployment?.status.readyReplicas && (pods === 'any' || isRolledOut(deployment));
    this.readySince = isReady ? (this.readySince ?? this.now()) : undefined;
    if (this.readySince === undefined || this.now() - this.readySince < SETTLE_MS) {
      throw new Error(`the APIService waits until ${pods === 'any' ? 'a' : 'every'} Pod of ${what} is ready`);
    }
    const obstacle = await this.obstacle().catch(messageOf);
    if (obstacle !== undefined) {
      throw new Error(
        `the APIService waits until the API server can reach the Service ${this.names.service}, which a firewall or ` +
          `a NetworkPolicy may prevent: ${obstacle}`,
      );
    }
    this.readySince = undefined;
  }

  /** For an APIService that has just been pointed here. Resolves to whether calls get through. */
  async trial(): Promise<AllocationApiState> {
    const begun = this.now();
    for (let servedAt = begun; ;) {
      const state = await askAllocationApi(this.api);
      if (state.answer === 'served') servedAt = this.now();
      else if (this.now() - servedAt >= FAILING_MS) return state;
      if (servedAt - begun >= TRIAL_MS) return state;
      await this.sleeper.sleep(TRY_EVERY_MS);
    }
  }

  /**
   * Has the API server connect to a Pod. Its proxy shows no client certificate, so a Pod that it reaches hangs up. So may
   * a firewall or a mesh, which only the trial finds out.
   */
  private async obstacle(): Promise<string | undefined> {
    const { namespace, service } = this.names;
    const path = `${pathOf('/api/v1', 'services', namespace, `https:${service}:${SERVICE_PORT}`)}/proxy/`;
    const reply = await this.api.request({ method: 'GET', path, timeoutMs: TIMEOUT_MS, isBestEffort: true });
    const outcome = describeReply(reply);
    return HUNG_UP.test(outcome) ? undefined : outcome;
  }
}
