// The calls about a key's grant, which may be in any cluster.
import type { ReplyOf, RequestOf } from '../protocol/calls.js';
import { asUsherError, quote, unavailable, UsherError } from '../protocol/errors.js';
import { msLeftFor, within, type Answer, type CallContext, type Cluster, type ClusterList } from './cluster.js';
import { allFailed, doubtAfter, type Failure } from './failures.js';
import { SURVEY_MS } from './follow-route.js';
import { leadingAmong } from './leading-grant.js';
import { Silences } from './silences.js';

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
  const silences = new Silences();
  /** At once. A grant that was made a moment ago may be missed. Without a server's name, any grant may be the one. */
  const heldIn = async (cluster: Each) => {
    if (gameServerName ? !cluster.isServing : cluster.isOutOfReach) return [];
    const [askedAt, leftMs] = [performance.now(), msLeftFor(context)];
    const brief = within(gameServerName ? Math.min(QUICK_LOOK_MS, leftMs / 4) : 0.9 * leftMs, context);
    const find = () => cluster.ask('FindGrant', { namespace, idempotencyKey }, within(SURVEY_MS, brief));
    const answer = await (gameServerName ? find() : silences.ask(cluster, brief, find)).catch((thrown: unknown) => {
      const error = asUsherError(thrown);
      if (!gameServerName && silences.isBlip(cluster, error, askedAt)) failures.push([cluster, error]);
    });
    return answer?.reply.found ? [{ cluster, grant: answer.reply.grant }] : [];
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

  /** The one whose grant is on the server that the caller named. */
  async function namedAmong(holders: readonly Each[]): Promise<Each[]> {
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
    if (grants.size === 0) await lookIn(clusters.filter((each) => !holders.includes(each)));
    // The grant in a cluster that could not be asked may be the very one that is meant.
    if (grants.size !== 1) checkAnswered();
    failures.length = 0;
    if (grants.size < 2) return Array.from(grants.values(), ({ cluster }) => cluster);
    const servers = Array.from(grants.values(), ({ cluster, server }) => `on ${server} in ${quote(cluster.label)}`);
    const advice = 'their names are alike, so ask a replica of the right cluster, with usher-local';
    throw unavailable(`the key has grants in several clusters, ${servers.sort().join(' and ')}; ${advice}`);
  }

  const held = clusters.length > 1 ? (await Promise.all(clusters.map(heldIn))).flat() : undefined;
  checkAnswered();
  // Release undoes them all.
  const leading = !gameServerName && name !== 'Release' && held && leadingAmong(held);
  const holders = (leading ? [leading] : held)?.map(({ cluster }) => cluster) ?? clusters;
  // Servers in two clusters can share a name, and then the name must not undo both.
  const mayBeAnothers = gameServerName !== '' && held && holders.length > (name === 'Release' ? 1 : 0);
  const results = await Promise.all((mayBeAnothers ? await namedAmong(holders) : holders).map(act));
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
