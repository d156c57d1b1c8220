// Judges what callers were told against what the clusters really held at the time. See docs/clusters.md.
import { idOf } from '../../../dist/model/game-server.js';

/** What a replica sees may be this much behind. */
const LAG_MS = 400;
/** A cluster that has joined, or come back, is known everywhere after this. */
const NOTICED_MS = 7000;
const QUESTIONS_FOR_EACH_CLUSTER = 8;

const players = ({ counters }) => counters.get('players');
const OFFERS = {
  whole: (server) => server.state === 'Ready' && server.labels.get('kind') === 'whole',
  lobby: (server) => server.state === 'Ready' && server.labels.get('kind') === 'shared',
  seat: (server) =>
    server.state === 'Allocated' &&
    server.labels.get('kind') === 'shared' &&
    players(server).count < players(server).capacity,
};
const OFFERS_FOR = { whole: ['whole'], shared: ['seat', 'lobby'] };

export class Oracle {
  verdicts = [];
  /** How often each outcome came up. */
  seen = {};
  #clusters = [];
  #told = new Map();
  #traces = new Map();

  constructor({ isPool, forwards }) {
    Object.assign(this, { isPool, forwards });
  }

  /** From now on it records what the cluster has to offer, and each key's share in that. */
  follow(cluster) {
    const record = Object.assign(cluster, { changes: [], offers: [], outages: [[-Infinity, performance.now()]] });
    const kinds = () =>
      [...new Set(record.offers.flatMap(({ kind, to }) => (to === Infinity ? kind : [])))].sort().join();
    const note = (server) => {
      const [before, now] = [kinds(), performance.now()];
      const kind = Object.keys(OFFERS).find((each) => OFFERS[each](server));
      const standing = record.offers.find(({ name, to }) => name === server.name && to === Infinity);
      if (standing?.kind === kind) return;
      if (standing) standing.to = now;
      if (kind) record.offers.push({ name: server.name, kind, from: now, to: Infinity });
      if (kinds() !== before) record.changes.push({ at: now, by: server.lists.get('names').values.at(-1) });
    };
    cluster.plane.servers.listeners.add(({ item }) => note(item));
    for (const server of cluster.plane.servers.items.values()) note(server);
    this.#clusters.push(record);
  }

  outOfReach(cluster, forMs) {
    cluster.outages.push([performance.now(), performance.now() + forMs]);
  }

  /** A request reached a Pod. The trace is that of one call by one caller. */
  requested(from, pod, { traceparent }) {
    const trace = this.#traces.get(traceparent);
    if (!trace) return;
    if (!from.startsWith('pod-')) trace.entries.push(pod);
    else if (!trace.entries.some(({ name }) => from.startsWith(`${name}.`)))
      this.verdicts.push(`${trace.key} was forwarded twice`);
    trace.requests++;
  }

  /** Returns the function that is given the call's outcome. */
  began(call) {
    const trace = {
      ...call,
      begun: performance.now(),
      entries: [],
      requests: 0,
      earlier: this.#told.get(call.key)?.[0],
    };
    this.#traces.set(call.traceparent, trace);
    return (outcome) => {
      const ended = { ...trace, ended: performance.now(), ...outcome };
      this.#count(outcome.code ?? (outcome.isRepeat ? 'repeat' : 'granted'));
      const most = QUESTIONS_FOR_EACH_CLUSTER * this.#clusters.length * (call.mayRetryItself ? 2 : 1);
      if (!call.waitMs && trace.requests > most) this.verdicts.push(`${call.key} took ${trace.requests} requests`);
      if (outcome.code === 'NO_CAPACITY') this.#judgeSellOut(ended);
      else if (!outcome.code) this.#judgeGrant(ended);
    };
  }

  /** Without the server's name, the grant that is confirmed may be another that the key was given in an outage. */
  confirmed(key, { code = 'OK', cluster: found, server }, isNamed) {
    this.#count(`confirm ${code}`);
    const told = this.#told.get(key);
    if (code === 'OK' && !told.some((each) => each.server === server)) {
      if (isNamed || !this.#wasOutOfReach(this.#clusterOf(found), told[0].begun, told[0].ended))
        this.verdicts.push(`${key} had ${server} confirmed, which is not its server`);
      told.push({ ...told[0], cluster: found, server });
    }
    const { cluster, ended } = this.#told.get(key)[0];
    const isNew = ended < this.#clusterOf(cluster).outages[0][1] + NOTICED_MS;
    if (code === 'NOT_FOUND' && !isNew) this.verdicts.push(`${key} was "not found"`);
  }

  /** Grants that a caller was told of and that are gone, and grants that nobody was told of. */
  finalCount() {
    const standing = this.#clusters.flatMap(({ name, plane }) =>
      [...plane.servers.items.values()]
        .filter(({ state }) => state === 'Allocated')
        .flatMap((server) => server.lists.get('names').values.map((key) => `${key} on ${name} ${idOf(server)}`)),
    );
    const told = [...this.#told.values()]
      .flat()
      .map(({ key, cluster, server }) => `${key} on ${cluster} default/${server}`);
    return {
      ended: told.filter((each) => !standing.includes(each)),
      leaked: standing.filter((each) => !told.includes(each)),
    };
  }

  #count(outcome) {
    this.seen[outcome] = (this.seen[outcome] ?? 0) + 1;
  }

  #clusterOf(name) {
    return this.#clusters.find((each) => each.name === name);
  }

  #wasOutOfReach({ outages }, begun, ended) {
    return outages.some(([from, to]) => from <= ended && begun <= to + NOTICED_MS);
  }

  /** To a Pod whose own cluster is cut off, all the others are out of reach. */
  #wasCutOff({ entries, begun, ended }) {
    return this.forwards && entries.some(({ cluster }) => this.#wasOutOfReach(cluster, begun, ended));
  }

  /** Whether one of the cluster's servers had one of these to offer at every moment. */
  #offeredThroughout({ offers }, kinds, begun, ended) {
    return offers.some(({ kind, from, to }) => kinds.includes(kind) && from <= begun - LAG_MS && to > ended);
  }

  #judgeSellOut({ key, kind, begun, ended, earlier }) {
    const hasJoined = ({ outages }) => outages[0][1] + NOTICED_MS < begun || outages[0][1] === 0;
    for (const cluster of this.#clusters.filter(hasJoined)) {
      if (this.#offeredThroughout(cluster, OFFERS_FOR[kind], begun, ended))
        this.verdicts.push(`${key} got "no capacity" while ${cluster.name} had room`);
    }
    if (earlier && earlier.ended < begun - LAG_MS && hasJoined(this.#clusterOf(earlier.cluster)))
      this.verdicts.push(`${key} got "no capacity" though it had a grant`);
  }

  #judgeGrant(grant) {
    const { key, kind, begun, ended, cluster, server, isRepeat, count } = grant;
    const told = this.#told.get(key) ?? [];
    const rivals = told.filter((each) => each.cluster !== cluster || each.server !== server);
    const isNew = rivals.length === told.length;
    this.#told.set(key, [...told, grant]);
    if (isNew && rivals.length > 0) {
      const excuse = this.#excuseFor(rivals, grant);
      if (excuse) this.#count(`second server: ${excuse}`);
      else this.verdicts.push(`${key} got ${server} in ${cluster}, and ${rivals[0].server} in ${rivals[0].cluster}`);
    }
    if (!this.isPool || kind !== 'shared' || isRepeat || count !== 1 || grant.mayHaveRun || this.#wasCutOff(grant))
      return;
    for (const other of this.#clusters.filter((each) => !this.#wasOutOfReach(each, begun, ended))) {
      if (other.name !== cluster && this.#offeredThroughout(other, ['seat'], begun, ended))
        this.verdicts.push(`${key} opened ${server} in ${cluster} while ${other.name} had a seat`);
    }
  }

  /** The two ways in which a key can get a second server. */
  #excuseFor(rivals, grant) {
    const copies = [...this.#traces.values()].filter(({ key }) => key === grant.key);
    const begun = Math.min(...copies.map((each) => each.begun));
    if ([...rivals, grant].some(({ cluster }) => this.#wasOutOfReach(this.#clusterOf(cluster), begun, grant.ended)))
      return 'out of reach';
    if ([...rivals, grant].some((each) => this.#wasCutOff(each))) return 'out of reach';
    const overlaps = rivals.some(({ ended }) => grant.begun < ended + LAG_MS);
    // A key's own grant changes nothing for its copies, unless other calls were racing for the same server.
    const hasRivals = [...this.#traces.values()].some(
      (other) =>
        other.key !== grant.key && other.kind === grant.kind && Math.abs(other.begun - grant.begun) < 2 * LAG_MS,
    );
    const isChange = ({ at, by }) => at > begun - LAG_MS && at <= grant.ended && (by !== grant.key || hasRivals);
    return overlaps && this.#clusters.some(({ changes }) => changes.some(isChange)) ? 'capacity differed' : undefined;
  }
}
