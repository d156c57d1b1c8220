import { messageOf } from '../../protocol/errors.js';
import type { Log } from '../../base/log.js';
import { ApiService } from '../../issuer/api-service.js';
import { Backend } from '../../issuer/backend.js';
import { Issuer, type Plan } from '../../issuer/issuer.js';
import type { Api } from '../../issuer/objects.js';
import { Secrets } from '../../issuer/secrets.js';
import type { IssuerSettings } from '../settings/issuer-settings.js';

export interface Job {
  /** Rejects with what is still wrong. */
  pass(): Promise<void>;
}

function matchmakersPlan(settings: IssuerSettings): Plan | undefined {
  const { SERVER_NAMES, CLIENT_SECRET, PEER_SECRET, CONTROL_PLANE_NAMES } = settings;
  if (CONTROL_PLANE_NAMES && (SERVER_NAMES ?? CLIENT_SECRET ?? PEER_SECRET) === undefined) return undefined;
  return {
    namespace: settings.POD_NAMESPACE,
    caSecret: settings.CA_SECRET,
    ownsCa: settings.OWNS_CA,
    serverSecret: settings.SERVER_SECRET,
    serverNames: SERVER_NAMES,
    clientSecret: CLIENT_SECRET,
    clientSourceSecret: settings.CLIENT_SOURCE_SECRET,
    peer: PEER_SECRET === undefined ? undefined : { secret: PEER_SECRET, name: settings.PEER_NAME },
    copyNamespaces: settings.COPY_NAMESPACES,
    furtherClients: settings.FURTHER_CLIENTS,
    copyOwnerRole: settings.COPY_OWNER_ROLE,
  };
}

/** It has a CA of its own, so that a caBundle outlasts any change to the matchmakers' certificates. */
const controlPlanePlan = (settings: IssuerSettings): Plan | undefined =>
  settings.CONTROL_PLANE_NAMES && {
    namespace: settings.POD_NAMESPACE,
    caSecret: settings.CONTROL_PLANE_CA_SECRET,
    ownsCa: true,
    serverSecret: settings.CONTROL_PLANE_SECRET,
    serverNames: settings.CONTROL_PLANE_NAMES,
  };

/** What the settings ask the issuer to keep. */
export function issuerJobs(settings: IssuerSettings, api: Api, log: Log): Job[] {
  const issued = (secret: string, cause: string) => {
    log.info({ secret, cause }, 'issued');
  };
  const jobs: Job[] = [matchmakersPlan(settings), controlPlanePlan(settings)]
    .filter((plan) => plan !== undefined)
    .map((plan) => new Issuer(plan, new Secrets(api), issued));

  const { POD_NAMESPACE: namespace, APISERVICE_BACKEND: service } = settings;
  if (service === undefined) return jobs;
  const backend = new Backend(api, { namespace, service, deployment: settings.APISERVICE_DEPLOYMENT });
  const plan = { namespace, service, secret: settings.CONTROL_PLANE_SECRET, ownerRole: settings.APISERVICE_OWNER_ROLE };
  const changed = (change: string) => {
    log.info({ change }, 'wrote the APIService');
  };
  return [...jobs, new ApiService(api, plan, backend, changed)];
}

/** Runs each job once. One's failure does not hold up the others. */
export async function problemOf(jobs: readonly Job[]): Promise<string | undefined> {
  const problems: string[] = [];
  for (const job of jobs) await job.pass().catch((error: unknown) => problems.push(messageOf(error)));
  return problems.length > 0 ? problems.join('; ') : undefined;
}
