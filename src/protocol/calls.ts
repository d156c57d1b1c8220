import type { UsherDefinition } from './generated/usher/v1/Usher.js';

/** The calls of usher.v1.Usher. Allocate is in Agones' own service. */
export type CallName = keyof { [Name in keyof UsherDefinition as string extends Name ? never : Name]: true };
export type RequestOf<Name extends CallName> = Parameters<UsherDefinition[Name]['requestSerialize']>[0];
export type ReplyOf<Name extends CallName> = ReturnType<UsherDefinition[Name]['responseDeserialize']>;

/** The calls that a caller makes, each with its REST route. A client policy can name these. The rest are in docs/protocol.md. */
export const ROUTES = {
  Allocate: ['POST', '/gameserverallocation'],
  GetGrant: ['GET', '/v1/grant'],
  Confirm: ['POST', '/v1/confirm'],
  Release: ['POST', '/v1/release'],
  Close: ['POST', '/v1/close'],
  ListServers: ['GET', '/v1/servers'],
  DryRun: ['POST', '/v1/dry-run'],
  GetCapacity: ['GET', '/v1/capacity'],
} as const satisfies Partial<Record<CallName | 'Allocate', readonly [method: string, path: string]>>;

export type NamedCall = keyof typeof ROUTES;
export const NAMED_CALLS = Object.keys(ROUTES) as readonly NamedCall[];

/** A client with several clusters looks for a key's grant before each of these, so each of them allows the look. */
export const CALLS_THAT_SEARCH: readonly NamedCall[] = ['Allocate', 'GetGrant', 'Confirm', 'Release'];
