// The calls about a key's grant, which may be in any cluster.
import type { ReplyOf, RequestOf } from '../protocol/calls.js';
import { asUsherError, quote, unavailable, UsherError } from '../protocol/errors.js';
import { msLeftFor, within, type Answer, type CallContext, type Cluster, type ClusterList } from './cluster.js';
import { allFailed, doubtAfter, type Failure } from './failures.js';

const UNASKED = 'the key may have a grant in a cluster that could not be asked';
const QUICK_LOOK_MS = 1000;

export const NOT_RELEASED: ReplyOf<'Release'> = { outcome: 'NOT_FOUND', kept: [], gameServerName: '', endsAt: '' };

export const noGrantIn = (namespace = ''): UsherError =>
  new UsherError(
    'NOT_FOUND',
    `the key holds no grant in namespace ${quote(namespace)}: it got none, or that was released, lapsed or ended with its match`,
  );

/** Acts on a key's grant, in whichever cluster that is. Undefined only if every cluster says that it has none. */
export async function searchKey<Name extends 'GetGrant' | 'Confirm' | 'Release', Context extends CallContext>(
  name: Name,
  request: RequestOf<Name>,
  list: ClusterList<Cluster<Context>>,
  context: Context,
): Promise<Answer<ReplyOf<Name>> | undefined> {
  type Each = Cluster<Context>;
  const { clusters } = list;
  const { namespace = '', idempotencyKey = '', gameServerName = '', multiClusterSetting = null } = request;
  const failures: Failure[] = [];
  const checkAnswered = () => {
    if (failures.length > 0) throw allFailed(failures, UNASKED);
  };
  const noting = <T>(cluster: Each, answer: Promise<T>) =>
    answer.catch((thrown: unknown) => {
      const error = asUsherError(thrown);
      if (error.code !== 'NOT_FOUND') failures.push([cluster, error]);
      return undefined;
    });
  /** At once. A grant that was made a moment ago may be missed. */
  const holds = async (cluster: Each) => {
    if (!cluster.isServing) return false;
    const brief = within(Math.min(QUICK_LOOK_MS, msLeftFor(context) / 4), context);
    const answer = await cluster.ask('FindGrant', { namespace, idempotencyKey }, brief).catch(() => undefined);
    return answer?.reply.found === true;
  };
  /** For certain, which takes seconds if there is no grant. */
  const lookUp = async (cluster: Each) => {
    const peek = { namespace, idempotencyKey, gameServerName, multiClusterSetting, peek: true };
    return (await noting(cluster, cluster.ask('GetGrant', peek, context)))?.reply;
  };
  const act = async (cluster: Each) => {
    const answer = await noting(cluster, cluster.ask(name, request, context));
    return answer && !('outcome' in answer.reply && answer.reply.outcome === 'NOT_FOUND') ? answer : undefined;
  };

  /** A stalled cluster grants late, so nothing but the server's name tells which grant the caller was answered with. */
  async function meantAmong(holders: readonly Each[]): Promise<Each[]> {
    const grants = new Map<string, { cluster: Each; server: string | undefined }>();
    const lookIn = (some: readonly Each[]) =>
      Promise.all(
        some.map(async (cluster) => {
          const grant = await lookUp(cluster);
          const server = grant?.allocation?.gameServerName;
          // One cluster goes by two names while it is renamed.
          if (grant) grants.set(`${server} ${grant.grantedAt}`, { cluster, server });
        }),
      );
    await lookIn(holders);
    if (gameServerName && grants.size === 0) await lookIn(clusters.filter((each) => !holders.includes(each)));
    // The grant in a cluster that could not be asked may be the very one that is meant.
    if (!gameServerName || grants.size !== 1) checkAnswered();
    failures.length = 0;
    if (grants.size < 2) return Array.from(grants.values(), ({ cluster }) => cluster);
    const servers = Array.from(grants.values(), ({ cluster, server }) => `on ${server} in ${quote(cluster.label)}`);
    const advice = gameServerName
      ? 'their names are alike, so ask a replica of the right cluster, with usher-local'
      : 'pass the gameServerName that you were given';
    throw unavailable(`the key has grants in several clusters, ${servers.sort().join(' and ')}; ${advice}`);
  }

  const held = clusters.length > 1 ? await Promise.all(clusters.map(holds)) : [true];
  const holders = clusters.filter((_cluster, index) => held[index]);
  const mayBeAnothers = holders.length > 1 || (holders.length === 1 && clusters.length > 1 && gameServerName !== '');
  // Servers in two clusters can share a name, and then the name must not undo both.
  const isChoosy = name !== 'Release' || (holders.length > 1 && gameServerName !== '');
  const results = await Promise.all((mayBeAnothers && isChoosy ? await meantAmong(holders) : holders).map(act));
  checkAnswered();
  const result = results.find(Boolean);
  if (result) return result;

  const findings = clusters
    .filter((cluster) => !holders.includes(cluster))
    .map(async (cluster) => ((await lookUp(cluster)) ? cluster : Promise.reject(new Error('not here'))));
  const late = await Promise.any(findings).then(act, () => undefined);
  if (late) return late;
  checkAnswered();
  const doubt = doubtAfter(clusters, list);
  if (doubt) throw unavailable(`${UNASKED}: ${doubt}`);
  return undefined;
}
