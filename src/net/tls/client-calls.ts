/** The calls that a rule of a client policy can name. */
export const NAMED_CALLS = [
  'Allocate',
  'GetGrant',
  'Confirm',
  'Release',
  'Close',
  'ListServers',
  'DryRun',
  'GetCapacity',
] as const;

export type NamedCall = (typeof NAMED_CALLS)[number];

/** A client with several clusters looks for a key's grant before each of these, so each of them allows the look. */
export const CALLS_THAT_SEARCH: readonly NamedCall[] = ['Allocate', 'GetGrant', 'Confirm', 'Release'];
