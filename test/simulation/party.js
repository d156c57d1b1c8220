import { requirement } from '../../dist/model/labels.js';
import { callOf, grantCallOf } from '../support/in-memory.js';
import { times } from '../support/processes.js';
import { sleep } from './faulty-store.js';

export const SEATS = 12;
const MODES = ['plain', 'call', 'call', 'list', 'list', 'labels', 'reply'];

const seating = (players, lists) => ({
  counters: { players: { action: 'Increment', amount: players.length } },
  lists: Object.fromEntries(lists.map((list) => [list, { addValues: players }])),
});
const whole = (kind) => ({ gameServerSelectors: [{ matchLabels: { kind } }] });

export const joining = (players, lists) => ({
  gameServerSelectors: ['ALLOCATED', 'READY'].map((gameServerState) => ({
    gameServerState,
    matchLabels: { kind: 'lobby' },
    counters: { players: { maxCount: SEATS - players.length } },
  })),
  ...seating(players, lists),
});

/** Some players, and the matchmaker that finds them a server, confirms it and releases it. */
export class Party {
  #isReleased = false;

  constructor(world, key) {
    Object.assign(this, { world, key, oracle: world.oracle, random: world.random, players: [key] });
    this.withinMs = 1000 + Math.floor(this.random() * 2000);
  }

  async play() {
    const { world, key } = this;
    const isFalselyMarked = this.random() < world.plan.falselyMarked;
    const mode = isFalselyMarked ? 'call' : world.pick(MODES);
    // Long names do not fit in format 1.
    this.players = times(world.pick([1, 2, 3]), (index) => `${key}.${index}`.padEnd(world.pick([0, 64]), '-'));
    const seats = (...lists) =>
      this.random() < 0.3 ? { ...whole('whole'), ...seating(this.players, lists) } : joining(this.players, lists);
    const byLabels = { confirmLabels: [requirement('agones.dev/sdk-loaded', 'In', [key])] };
    const [json, terms] = {
      plain: [seats('players'), { confirmWithinMs: undefined }],
      call: [isFalselyMarked || this.random() < 0.3 ? whole('bare') : seats('players'), {}],
      list: [seats('players', 'expected'), { confirmList: 'expected' }],
      labels: [whole(world.pick(['bare', 'whole'])), byLabels],
      reply: [whole('bare'), { ...byLabels, replyWhen: 'confirmed' }],
    }[mode];
    Object.assign(this, { json, options: { idempotencyKey: key, confirmWithinMs: this.withinMs, ...terms } });

    const stopLoading = terms.confirmLabels && this.#loadMaps();
    const copies = world.pick(world.plan.copies);
    const isFirst = isFalselyMarked || copies === 1;
    const told = await Promise.all(times(copies, () => sleep(this.random() * 8).then(() => this.#allocate(isFirst))));
    stopLoading?.();
    const grant = told.find(Boolean);
    if (!grant) return;
    if (mode === 'reply') this.oracle.note('replied when confirmed');
    const arrive = (player) => this.random() < 0.7 && this.#dawdle().then(() => this.#arrive(player, grant));
    await Promise.all([
      mode === 'call' && this.random() < 0.7 && this.#dawdle().then(() => this.#confirm(grant)),
      mode === 'list' && Promise.all(this.players.map(arrive)),
      this.playOn(grant, mode === 'plain' || mode === 'reply'),
      this.#dawdle().then(() => this.#ask('getGrant', grant)),
    ]);
  }

  /** From the moment that the matchmaker knows of the grant. */
  async playOn(grant, isConfirmed = true) {
    if (isConfirmed) this.#goIn(grant);
    if (this.random() < this.world.plan.released) await this.#dawdle().then(() => this.#release(grant));
  }

  /** Up to a little after the earliest lapse, so that some of these race it. */
  #dawdle() {
    return sleep(this.random() * (this.withinMs + 3000));
  }

  #gameOf({ serverId }) {
    return this.world.games.get(serverId);
  }

  /** Resolves to the oracle's record of the grant, if the matchmaker hears of one. */
  async #allocate(isFirst) {
    const { world, oracle, key, json, options } = this;
    for (let attempt = 0; attempt < 3; attempt++) {
      const timeoutMs = options.replyWhen ? 30_000 : world.pick([60, 5000, 5000]);
      const call = callOf(json, { ...options, timeoutMs, isFirst: isFirst && attempt === 0, isRetry: attempt > 0 });
      const allocation = await world
        .pick(world.replicas)
        .allocator.allocate(call)
        .catch(() => undefined);
      if (allocation && this.random() >= world.plan.unsendable) {
        const grant = oracle.told(key, allocation.server);
        if (options.replyWhen && grant && !grant.hasLoaded)
          oracle.breaches.push(`${key} was told before ${grant.id} had loaded`);
        return grant;
      }
      allocation?.giveBack();
      await sleep(this.random() * 200);
      if (allocation && !options.replyWhen && this.random() < 0.5) return this.#lookUp();
    }
    return undefined;
  }

  /** In place of a retry. */
  async #lookUp() {
    const { allocator } = this.world.pick(this.world.replicas);
    const answer = await allocator.getGrant(grantCallOf(this.key)).catch(() => undefined);
    if (answer) this.oracle.note('told by a look-up');
    return answer && this.oracle.told(this.key, answer.server);
  }

  /** Resolves to the answer, or to undefined. "Not found" must be true, if nothing was wrong. */
  async #ask(method, grant, { isNamed = this.random() < 0.3, keepServer = false } = {}) {
    const { allocator, store } = this.world.pick(this.world.replicas);
    const begun = performance.now();
    const serverName = isNamed ? grant.serverId.split('/')[1] : undefined;
    const answer = await allocator[method](grantCallOf(this.key, { serverName }), keepServer).catch(() => null);
    const hadTrouble = store.lastTroubleIn('default') > begun - 10_000 || this.oracle.overwritten.has(grant.serverId);
    if (answer === undefined && grant.endedAt === undefined && !hadTrouble)
      this.oracle.breaches.push(`${method} did not find ${grant.id}`);
    if (answer && serverName && serverName !== (answer.serverName ?? answer.server.name))
      this.oracle.breaches.push(`${method} named ${serverName}, and was answered about another server`);
    this.oracle.note(`${method}: ${answer?.outcome ?? (answer ? 'found' : 'not found')}`);
    return answer ?? undefined;
  }

  #hasSeats(grant) {
    return !this.#isReleased && grant.endedAt === undefined;
  }

  #goIn(grant) {
    if (this.#hasSeats(grant)) for (const player of this.players) this.#gameOf(grant).admit(player);
  }

  async #confirm(told) {
    const answer = await this.#ask('confirm', told);
    const grant = answer && this.oracle.told(this.key, answer.server);
    if (!grant) return;
    if (grant.lapses > 0) this.oracle.breaches.push(`${grant.id} was confirmed after its lapse`);
    grant.confirmedBy = 'a call';
    // The key may have two grants, and the matchmaker has sent its players to the one that it was told.
    if (performance.now() < told.deadline && told.endedAt === undefined) told.confirmedBy = 'a call';
    this.#goIn(grant);
  }

  async #arrive(player, grant) {
    const game = this.#gameOf(grant);
    const hasSeat = () => this.#hasSeats(grant) && grant.lapses === 0;
    if (!hasSeat()) return;
    const isInTime = performance.now() < grant.deadline;
    await game.admitExpected(player, hasSeat);
    if (!isInTime || this.random() < 0.7) return;
    await sleep(this.random() * 3000);
    game.countOut(player);
  }

  /** The players leave, and the game may count them out, or let a friend in, just before the release comes. */
  async #release(grant) {
    const { world, oracle, key } = this;
    const game = this.#gameOf(grant);
    const isCountedOut =
      this.random() < 0.5 && world.stored(grant.serverId).lists.size > 0 && grant.settledAt !== undefined;
    this.#isReleased = true;
    for (const each of world.games.values()) {
      for (const player of this.players) {
        if (isCountedOut && each === game) game.countOut(player);
        else each.inside.delete(player);
      }
    }
    if (this.random() < 0.3) world.walkIn(`${key}.friend`, grant.serverId);
    await sleep(this.random() * 300);

    const [isNamed, keepServer] = [this.random() < 0.3, this.random() < 0.1];
    oracle.releasing(key);
    // Several copies of the release, and perhaps a stray retry of the allocation, all at once.
    const retry = this.random() < 0.3 && this.options && !this.options.replyWhen && this.#allocate();
    const ask = () => this.#ask('release', grant, { isNamed, keepServer });
    const answers = await Promise.all(times(world.pick([1, 3]), ask));
    const isDone = answers.some((answer) => answer && grant.serverId.endsWith(`/${answer.serverName}`));
    if (keepServer && isDone) oracle.kept.add(grant.serverId);
    if (!retry && answers.some(Boolean) && oracle.isCalm && grant.endedAt === undefined)
      oracle.breaches.push(`${grant.id} outlived its release`);
    // A late copy must leave alone whatever the key has got since.
    if ((await retry) && isNamed) await ask();
  }

  /** Each server that the key gets loads its map, unless it hangs, and later changes the label again. */
  #loadMaps() {
    const { world, key } = this;
    const loading = new Set();
    const load = async (grant) => {
      const { sidecar } = this.#gameOf(grant);
      await this.#dawdle();
      if (grant.endedAt !== undefined) return;
      sidecar.setLabel('loaded', key);
      Object.assign(grant, { hasLoaded: true }, performance.now() < grant.deadline && { confirmedBy: 'its label' });
      await sidecar.written;
      if (grant.endedAt !== undefined) this.oracle.loadedLate.add(grant.serverId);
      // A label that comes and goes while no replica is watching is lost.
      await sleep(world.plan.faults.relist ? 20_000 : this.random() * 300);
      if (grant.endedAt === undefined) sidecar.setLabel('loaded', 'playing');
    };
    const listener = () => {
      for (const grant of this.oracle.grantsOf(key))
        if (!loading.has(grant) && loading.add(grant) && this.random() < 0.7) load(grant);
    };
    world.cluster.servers.listeners.add(listener);
    return () => world.cluster.servers.listeners.delete(listener);
  }
}
