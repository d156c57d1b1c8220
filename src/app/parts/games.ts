import type { FleetKeeper } from '../../dev/fleets/fleet-keeper.js';
import { AttachedGame, attachedTemplate } from '../../dev/games/attached-game.js';
import { GameLog } from '../../dev/games/game-log.js';
import { GameRunner } from '../../dev/games/game-runner.js';
import { SdkPorts } from '../../dev/games/sdk-ports.js';
import type { Manifests } from '../../dev/manifests/manifests.js';
import type { GameServer } from '../../model/game-server.js';
import type { MemoryCluster } from '../../store/memory/memory-cluster.js';
import type { DevFlags, DevSettings } from '../settings/dev-settings.js';

interface Parts {
  readonly flags: DevFlags;
  readonly settings: DevSettings;
  readonly manifests: Manifests;
  readonly cluster: MemoryCluster;
  readonly keeper: FleetKeeper;
  readonly output: NodeJS.WriteStream;
  readonly host: string;
  readonly cwd: string;
}

/** What a game that is started by hand will be, and where it calls. */
export interface Attachment {
  readonly server: GameServer;
  readonly grpcPort: number;
  readonly httpPort: number;
}

/** Wires `--run` and `--attach`. No game is started before `start`. */
export async function prepareGames({ flags, settings, manifests, cluster, keeper, output, host, cwd }: Parts) {
  const { fleets, servers, nodes } = manifests;
  const gameLog = new GameLog(cluster, output);
  const sdkPorts = new SdkPorts(cluster);
  const model =
    flags.attach === undefined
      ? undefined
      : (servers.find(({ isOutside }) => isOutside) ?? fleets[0]?.template ?? servers[0]);
  let attached: Attachment | undefined;
  if (model) {
    const template = attachedTemplate(model, host, flags.attach === true ? undefined : flags.attach);
    const game = new AttachedGame(template, { cluster, keeper, gameLog });
    const grpcPort = settings.AGONES_SDK_GRPC_PORT ?? model.sdkPorts.grpcPort;
    const httpPort = settings.AGONES_SDK_HTTP_PORT ?? model.sdkPorts.httpPort;
    for (const [port, setting] of new Map([
      [httpPort, 'AGONES_SDK_HTTP_PORT'],
      [grpcPort, 'AGONES_SDK_GRPC_PORT'],
    ])) {
      await sdkPorts.open(game, { port, setting });
    }
    attached = { server: template.server, grpcPort, httpPort };
  }

  let runner: GameRunner | undefined;
  return {
    attached,
    start() {
      // Without --run, every call is meant for the attached game.
      if (flags.run === undefined) {
        keeper.start({ fleets: [], servers: [], nodes, skipped: [] });
        return;
      }
      keeper.start({ ...manifests, servers: servers.filter((each) => each !== model || !each.isOutside) });
      // Python holds its output back when that is a pipe.
      const env = { PYTHONUNBUFFERED: '1', ...process.env };
      runner = new GameRunner({
        cluster,
        keeper,
        sdkPorts,
        gameLog,
        address: host,
        mostGames: flags.maxGames,
        command: flags.run,
        cwd,
        env,
      });
    },
    async stop() {
      keeper.stop();
      await runner?.stop();
    },
  };
}
