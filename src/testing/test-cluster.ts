import { quote } from '../protocol/errors.js';
import { Field } from '../base/parsing/field.js';
import { FleetKeeper } from '../dev/fleets/fleet-keeper.js';
import { LocalGame } from '../dev/games/local-game.js';
import type { SdkPort, SdkPorts } from '../dev/games/sdk-ports.js';
import type { Manifests } from '../dev/manifests/manifests.js';
import { STATES } from '../dev/manifests/template.js';
import { hashKey } from '../ledger/hash.js';
import { interpret } from '../ledger/interpret.js';
import { signed } from '../ledger/ledger.js';
import { lapse } from '../ledger/release.js';
import { FLEET_LABEL, idOf, type GameServer } from '../model/game-server.js';
import type { KeyedGrant } from '../model/ledger-types.js';
import { MemoryCluster } from '../store/memory/memory-cluster.js';
import { nodeFrom, templateFrom } from './seeds.js';
import { snapshotOf, testGame } from './test-game.js';
import type { TestGame, TestUsher } from './types.js';

type Seeding = Pick<TestUsher, 'addServer' | 'addServers' | 'setNode' | 'servers' | 'game' | 'endMatch' | 'lapse'>;

/** The servers and Nodes of one test. */
export class TestCluster implements Seeding {
  readonly memory = new MemoryCluster();
  private keeper: FleetKeeper;
  /** Every server since the last reset, by name and then namespace, so that one that has ended can still be looked at. */
  private readonly seen = new Map<string, Map<string, GameServer>>();
  private readonly games = new Map<string, TestGame>();
  private readonly openPorts: SdkPort[] = [];
  private sdkPorts: SdkPorts | undefined;
  private added = 0;

  constructor(
    private readonly manifests: Manifests,
    private readonly refills: boolean,
    private readonly hasNoQuietTime: boolean,
  ) {
    this.memory.servers.listeners.add(({ type, item }) => {
      const namesakes = this.seen.get(item.name) ?? new Map<string, GameServer>();
      this.seen.set(
        item.name,
        namesakes.set(item.namespace, { ...item, deleting: item.deleting || type === 'deleted' }),
      );
    });
    this.keeper = this.startKeeper();
  }

  readonly addServer: Seeding['addServer'] = (seed = {}) => {
    const template = templateFrom(seed, ++this.added);
    if (this.memory.servers.items.has(idOf(template.server)))
      throw new Error(`there is a server ${idOf(template.server)} already`);
    const { name, namespace } = this.keeper.add(template);
    return this.game(name, namespace);
  };

  readonly addServers: Seeding['addServers'] = (length, seed) => Array.from({ length }, () => this.addServer(seed));

  readonly setNode: Seeding['setNode'] = (seed) => {
    const { placement } = this.keeper;
    placement.setNode(nodeFrom(seed, placement.nodeNamed(seed.name)));
  };

  readonly servers: Seeding['servers'] = (state) => {
    if (state !== undefined) new Field(state, 'json', 'state').enum(STATES);
    return [...this.memory.servers.items.values()]
      .filter((server) => server.state === (state ?? server.state))
      .map(snapshotOf);
  };

  readonly game: Seeding['game'] = (wanted, namespace) => {
    const name = typeof wanted === 'string' ? wanted : wanted.gameServerName;
    const [server, other] = [...(this.seen.get(name)?.values() ?? [])].filter(
      (each) => each.namespace === (namespace ?? each.namespace),
    );
    if (!server || other)
      throw new Error(
        other ? `several namespaces have a server ${quote(name)}; name one` : `there is no server ${quote(name)}`,
      );
    const game =
      this.games.get(server.uid) ??
      this.playing(new LocalGame(this.memory, server, this.keeper.templateOf(idOf(server))));
    this.games.set(server.uid, game);
    return game;
  };

  readonly endMatch: Seeding['endMatch'] = (...args) => {
    this.game(...args).shutdown();
  };

  readonly lapse: Seeding['lapse'] = (wanted) => {
    const isMeant = (server: GameServer, { keyHash }: KeyedGrant) =>
      typeof wanted === 'string' ? keyHash === hashKey(wanted) : this.games.get(server.uid) === wanted;
    let hasLapsed = false;
    for (const stored of [...this.memory.servers.items.values()]) {
      const before = interpret(stored, undefined, false);
      const { origin = '', keyed = [] } = before.ledger ?? {};
      const fleetId = idOf({ ...stored, name: stored.labels.get(FLEET_LABEL) ?? '' });
      const circumstances = {
        fleet: this.memory.fleets.items.get(fleetId)?.endingAnnotations,
        hasNoQuietTime: this.hasNoQuietTime,
      };
      const after = keyed
        .filter((record) => isMeant(before, record))
        .reduce((server, { serial }) => lapse(server, { origin, serial }, circumstances)?.server ?? server, before);
      const write = { replica: 'testing-kit', number: Number(this.memory.version) };
      if (after !== before) hasLapsed = this.memory.write(stored, signed(before, after, write)).kind === 'written';
    }
    if (!hasLapsed)
      throw new Error(`${typeof wanted === 'string' ? `the key ${quote(wanted)}` : wanted.name} has no pending grant`);
  };

  reset(): void {
    this.clear();
    this.keeper = this.startKeeper();
  }

  clear(): void {
    const { servers, nodes } = this.memory;
    this.keeper.stop();
    for (const port of this.openPorts.splice(0)) port.close();
    for (const id of [...servers.items.keys()]) this.memory.delete(id);
    for (const [name, item] of [...nodes.items]) nodes.record(name, { type: 'deleted', item });
    for (const each of [this.seen, this.games]) each.clear();
    this.added = 0;
  }

  private startKeeper(): FleetKeeper {
    const keeper = new FleetKeeper(this.memory, { refillMs: this.refills ? 0 : Infinity, matchMs: Infinity });
    keeper.start(this.manifests);
    return keeper;
  }

  private playing(game: LocalGame): TestGame {
    return testGame(game, async () => {
      const { SdkPorts, sdkVariables } = await import('../dev/games/sdk-ports.js');
      const port = await (this.sdkPorts ??= new SdkPorts(this.memory)).open({ gameFor: () => game });
      this.openPorts.push(port);
      return sdkVariables(port);
    });
  }
}
