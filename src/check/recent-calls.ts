// Only the log shows what real callers send, and whether they get in.
import { TIMEOUT_MS } from '../issuer/objects.js';
import { describeReply } from '../store/kubernetes/client/api-exchange.js';
import { pathOf } from '../store/kubernetes/objects.js';
import { error, orOk, warning, type Check, type Finding } from './findings.js';
import type { Install } from './install.js';

const MINUTES = 10;
const LINES_PER_POD = 5000;
/** Fewer may be somebody's typing mistakes. */
const FEWEST_REFUSALS = 3;
/** As in the alert UsherNoCapacity. */
const NOTABLE_SHARE = 0.05;
const ADVICE: Readonly<Record<string, string>> = {
  PERMISSION_DENIED:
    'Allow that call and namespace in allocator.clients or allocator.clientPolicy, and in allocator.namespaces.',
  INVALID_ARGUMENT:
    "Correct the caller's request. For unknown fields, allocator.unknownFields=ignore does as Agones does.",
  FAILED_PRECONDITION: 'Turn on what the caller asks for, or correct its request.',
};

type Line = Partial<
  Record<'time' | 'message' | 'code' | 'client' | 'address' | 'namespace' | 'fleet' | 'cause' | 'kind', string>
>;

function parsed(text: string): Line[] {
  try {
    return [JSON.parse(text) as Line];
  } catch {
    // Node's own warnings are not JSON.
    return [];
  }
}

async function recentLines({ member, release, pods }: Install): Promise<Line[]> {
  const query = `container=allocator&sinceSeconds=${MINUTES * 60}&tailLines=${LINES_PER_POD}`;
  const running = pods.filter(({ status }) => status?.phase === 'Running');
  const logs = running.map(async ({ metadata }) => {
    const path = `${pathOf('/api/v1', 'pods', release.namespace, metadata?.name)}/log?${query}`;
    const reply = await member.api.request({ method: 'GET', path, timeoutMs: TIMEOUT_MS });
    if (reply.status !== 200) throw new Error(`cannot read a Pod's log: ${describeReply(reply)}`);
    return reply.text.split('\n').flatMap(parsed);
  });
  return (await Promise.all(logs)).flat().sort((a, b) => Date.parse(a.time ?? '') - Date.parse(b.time ?? ''));
}

function groups(lines: readonly Line[], keyOf: (line: Line) => string): Line[][] {
  const all = new Map<string, Line[]>();
  for (const line of lines) if (!all.get(keyOf(line))?.push(line)) all.set(keyOf(line), [line]);
  return [...all.values()];
}

export const checkRecentCalls: Check = async function* (install) {
  const lines = await recentLines(install);
  const problems: Finding[] = [];
  const calls = lines.filter(({ message }) => message === 'allocate');
  for (const own of groups(calls, ({ client = '' }) => client)) {
    const refusals = own.length - 1 - own.findLastIndex(({ code = '' }) => !(code in ADVICE));
    const { client = '', code = '', cause = '' } = own.at(-1) ?? {};
    if (refusals >= FEWEST_REFUSALS)
      problems.push(
        error(
          `the last ${refusals} Allocate calls of ${client} were refused, with ${code}: ${cause}`,
          ADVICE[code] ?? '',
        ),
      );
  }
  for (const own of groups(calls, ({ namespace = '', fleet = '' }) => `${namespace}/${fleet}`)) {
    const unserved = own.filter(({ code }) => code === 'NO_CAPACITY');
    const { namespace = '', fleet, cause = '' } = unserved.at(-1) ?? {};
    if (unserved.length >= Math.max(FEWEST_REFUSALS, own.length * NOTABLE_SHARE))
      problems.push(
        warning(
          `${unserved.length} of ${own.length} calls for ${fleet ?? 'no known Fleet'} in ${namespace} found no server: ${cause}`,
          'Grow the Fleet, or correct the selector.',
        ),
      );
  }
  const strangers = lines.filter(({ message }) => message === 'refused a connection' || message === 'refused a call');
  for (const own of groups(strangers, ({ cause = '' }) => cause).filter(({ length }) => length >= FEWEST_REFUSALS)) {
    const { address = '', time = '', cause = '' } = own.at(-1) ?? {};
    const advice =
      'If that is a caller of yours, give it a trusted certificate or token, or add its CA to allocator.clientCAs.';
    const isLockedOut =
      !calls.some((call) => (call.time ?? '') > (own[0]?.time ?? '')) && own.at(-1)?.kind === 'certificate';
    problems.push(
      (isLockedOut ? error : warning)(
        `callers were refused ${own.length} times, last ${address} at ${time}: ${cause}`,
        advice,
      ),
    );
  }
  yield* orOk(
    problems,
    `no caller keeps being refused, in ${calls.length} Allocate calls of the last ${MINUTES} minutes`,
  );
};
