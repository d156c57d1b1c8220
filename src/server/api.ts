import type { AllocationServiceDefinition } from '#client/generated/allocation/AllocationService';
import type { UsherDefinition } from '#client/generated/usher/v1/Usher';
import { asUsherError, quote, UsherError } from '../allocation/errors.js';
import { compareText } from '../allocation/ordering.js';
import type { AllocationRequest } from '../allocation/request.js';
import type { Allocation, Allocator } from '../allocator/allocator.js';
import type { LocalAllocator } from '../allocator/local-allocator.js';
import type { Field } from '../input/field.js';
import { readKey, readOptions } from '../input/read-options.js';
import { readNamespace, readRequest } from '../input/read-request.js';
import type { PeerStatus } from '../multicluster/report.js';
import { nameOf, type ClientIdentity } from '../tls/identity.js';
import type { Exchange } from '../transport/exchange.js';
import { deadlineOf } from './deadline.js';
import { allocationReply, shortfallReply, type Complete } from './replies.js';

/** Decodes the request when called, so that a malformed one is logged and counted like any other failure. */
export type Input = () => Field | Promise<Field>;

export type Handler<Reply = object> = (input: Input, exchange: Exchange) => Promise<Reply>;

/** A handler for each method of a service. */
type Handlers<Service> = {
  readonly [Name in keyof Service as string extends Name ? never : Name]: Service[Name] extends {
    responseSerialize: (reply: infer Reply) => unknown;
  }
    ? Handler<Complete<Reply>>
    : never;
};
export type Calls = Handlers<AllocationServiceDefinition> & Handlers<UsherDefinition>;

export interface CallRecord {
  readonly seconds: number;
  readonly client: string;
  readonly request: AllocationRequest | undefined;
  readonly outcome: Allocation | UsherError;
}

export interface ApiSetup {
  readonly allocator: Allocator;
  readonly local: LocalAllocator;
  /** Other clusters, for the capacity call. */
  readonly peers: () => readonly PeerStatus[];
  readonly mayUse: (client: ClientIdentity | undefined, namespace: string) => boolean;
  readonly record: (call: CallRecord) => void;
}

const clientOf = ({ caller }: Exchange): string => (caller.identity ? nameOf(caller.identity) : caller.address);

/** The calls, under their names in the protos and free of any transport. Each resolves to its reply, or rejects with an UsherError. */
export class Api implements Calls {
  constructor(private readonly setup: ApiSetup) {}

  readonly Allocate: Calls['Allocate'] = async (input, exchange) => {
    let request: AllocationRequest | undefined;
    const record = (outcome: CallRecord['outcome']) => {
      const seconds = (performance.now() - exchange.receivedAt) / 1000;
      this.setup.record({ seconds, client: clientOf(exchange), request, outcome });
    };
    try {
      request = readRequest(await input());
      this.authorize(exchange, request.namespace);
      const call = { request, options: readOptions(exchange.headers), deadline: deadlineOf(exchange) };
      const allocation = await this.setup.allocator.allocate({ ...call, signal: exchange.signal });
      if (!exchange.isOpen()) {
        allocation.giveBack();
        throw new UsherError('CANCELLED', 'the caller left before the reply');
      }
      record(allocation);
      return allocationReply(allocation.server, allocation.source);
    } catch (error) {
      const failure = asUsherError(error);
      record(failure);
      throw failure;
    }
  };

  readonly DryRun: Calls['DryRun'] = async (input, exchange) => {
    const field = await input();
    const request = readRequest(field);
    this.authorize(exchange, request.namespace);
    if (request.policySelector) throw field.get('multiClusterSetting').invalid('a dry run covers only this cluster');
    const { match, shortfalls } = await this.setup.local.dryRun({ request, options: readOptions(exchange.headers) });
    return {
      allocation: match ? allocationReply(match.server, 'local') : null,
      selector: match?.selector ?? '',
      shortfalls: shortfalls.map(shortfallReply),
    };
  };

  readonly GetCapacity: Calls['GetCapacity'] = async (input, exchange) => {
    const field = (await input()).only(['namespace']).get('namespace');
    const wanted = field.string() && this.authorize(exchange, readNamespace(field));
    const isShown = ({ namespace }: { namespace: string }) =>
      wanted ? namespace === wanted : this.setup.mayUse(exchange.caller.identity, namespace);
    const fleets = this.setup.local.capacity(wanted).filter(isShown);
    fleets.sort((a, b) => compareText(a.namespace, b.namespace) || compareText(a.fleet, b.fleet));
    return {
      fleets: fleets.map((fleet) => ({ ...fleet, states: Object.fromEntries(fleet.states) })),
      peers: this.setup.peers().filter(isShown),
    };
  };

  readonly FindGrant: Calls['FindGrant'] = async (input, exchange) => {
    const { namespace, key } = this.readKeyed(await input(), exchange);
    return { found: this.setup.local.hasGrant(namespace, key) };
  };

  readonly GiveBack: Calls['GiveBack'] = async (input, exchange) => {
    const field = await input();
    const { namespace, key } = this.readKeyed(field, exchange);
    return {
      outcome: await this.setup.local.withdraw(namespace, key, readKey(field.get('callId').string(), 'callId')),
    };
  };

  private readKeyed(field: Field, exchange: Exchange): { namespace: string; key: string } {
    const namespace = this.authorize(exchange, readNamespace(field.get('namespace')));
    return { namespace, key: readKey(field.get('idempotencyKey').string(), 'idempotencyKey') };
  }

  private authorize(exchange: Exchange, namespace: string): string {
    if (this.setup.mayUse(exchange.caller.identity, namespace)) return namespace;
    throw new UsherError(
      'PERMISSION_DENIED',
      `client ${quote(clientOf(exchange))} may not use namespace "${namespace}"`,
    );
  }
}
