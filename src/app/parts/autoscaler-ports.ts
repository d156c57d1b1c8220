import { autoscalerWebhook, type WebhookSetup } from '../../api/autoscaler-webhook.js';
import type { Autoscaler } from '../../demand/autoscaler.js';
import type { ReplicaReport } from '../../demand/counts.js';
import { ReplicaLinks } from '../../demand/replica-links.js';
import { Gate } from '../../net/tls/gate.js';
import { ByteBudget } from '../../net/transport/exchange.js';
import type { HttpExchange } from '../../net/transport/http-exchange.js';
import { formatTarget, parseTarget } from '../../protocol/targets.js';
import { extraPort, type ExtraPort, type ExtraPortSetup } from './extra-port.js';

/** The controller keeps one for each FleetAutoscaler. */
const MOST_WEBHOOK_CONNECTIONS = 2000;
const MAX_REPORT_BYTES = 16 * 1024 * 1024;

/** The port that Agones' FleetAutoscalers call. */
export function webhookPort(port: number, setup: ExtraPortSetup & WebhookSetup): ExtraPort {
  const gate = new Gate(setup.certificate, undefined, setup.report);
  const admit = (): boolean => served.listener.connectionCount < MOST_WEBHOOK_CONNECTIONS;
  const served = extraPort({ setting: 'AUTOSCALER_PORT', port }, setup, {
    gate,
    admit,
    rest: autoscalerWebhook(setup),
  });
  return served;
}

interface DemandPortSetup extends ExtraPortSetup {
  readonly autoscaler: Autoscaler;
  readonly addresses: readonly string[];
  readonly dnsServers: readonly string[] | undefined;
}

/** The port on which the replicas of one cluster swap their counts. It admits only those with this replica's own certificate. */
export function demandPort(port: number, setup: DemandPortSetup): ExtraPort {
  const { autoscaler, certificate, report, dnsServers } = setup;
  const replicas = {
    onChange: () => undefined,
    close: () => undefined,
    refusalOf: ([given]: Parameters<Gate['refusalOf']>[0]): string | undefined =>
      given?.raw.equals(gate.own.leaf.raw) ? undefined : `a replica needs the certificate in ${certificate.setting}`,
  };
  const gate = new Gate(certificate, replicas, report);
  autoscaler.links = new ReplicaLinks({
    addresses: setup.addresses.map((address) => formatTarget(parseTarget(address, port))),
    dnsServers,
    replica: autoscaler.replica,
    certificate: () => gate.own,
    heard: autoscaler.hearReplica,
  });
  const budget = new ByteBudget(4 * MAX_REPORT_BYTES);
  const swap = async (exchange: HttpExchange) => {
    autoscaler.hearReplica(JSON.parse(String(await exchange.body(MAX_REPORT_BYTES, budget))) as ReplicaReport);
    exchange.sendJson(200, autoscaler.demand.report());
  };
  const rest = (exchange: HttpExchange) => void swap(exchange).catch(exchange.sendJson.bind(exchange, 400, {}, {}));
  return extraPort({ setting: 'DEMAND_PORT', port }, setup, { gate, rest });
}
