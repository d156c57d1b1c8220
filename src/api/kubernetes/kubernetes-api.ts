import { quote } from '../../protocol/errors.js';
import { GROUP } from '../../input/manifest/allocation-schema.js';
import type { Caller } from '../../net/transport/exchange.js';
import type { HttpExchange } from '../../net/transport/http-exchange.js';
import type { Calls } from '../handlers.js';
import { createAllocation, type KubernetesSetup } from './create-allocation.js';
import { GROUP_PATH, RESOURCE, sendDiscovery } from './discovery.js';
import { sendStatus } from './status.js';

const RESOURCE_PATH = new RegExp(`^${GROUP_PATH}(?:/namespaces/([^/]+))?/${RESOURCE}(?:/([^/]+))?/?$`);

/** Whether a Kubernetes client would ask for this path. No REST route has such a one. */
export const isKubernetesPath = (path: string): boolean => /^\/(?:apis?|openapi|version)(?:\/|$)/.test(path);

/** The API group allocation.agones.dev. `callerOf` gives undefined for a call that names no user. */
export function kubernetesApi(
  api: Calls,
  setup: KubernetesSetup,
  callerOf: (exchange: HttpExchange) => Caller | undefined,
): (exchange: HttpExchange) => void {
  return (exchange) => {
    const { method, path } = exchange;
    const [isResource, namespace, name] = RESOURCE_PATH.exec(path) ?? [];
    if (!isResource) {
      if (method === 'GET' && sendDiscovery(exchange)) return;
      sendStatus(exchange, 404, `there is nothing at ${quote(path)}; Usher serves only ${RESOURCE}.${GROUP}`);
    } else if (method === 'POST' && namespace !== undefined && name === undefined) {
      const caller = callerOf(exchange);
      if (caller) createAllocation(api, setup, exchange, { caller, namespace });
      else sendStatus(exchange, 401, 'the call names no user');
    } else if (method === 'GET' && name !== undefined) {
      // kubectl apply reads first, and creates only after a 404.
      sendStatus(exchange, 404, `${RESOURCE}.${GROUP} ${quote(name)} not found`, {
        name,
        group: GROUP,
        kind: RESOURCE,
      });
    } else sendStatus(exchange, 405, `${RESOURCE} are not stored, and can only be created, in a namespace`);
  };
}
