import path from 'node:path';
import { Option, type Command } from 'commander';
import { DEV_SETTINGS, fixedPort, type DevFlags } from '../../app/settings/dev-settings.js';
import { duration, integer, limit, port, type Kind } from '../../app/settings/settings.js';
import { NAME } from '../../base/version.js';
import { addSettings, as, repeated } from '../flags/flags.js';
import { stopOnSignal } from '../signals.js';

const durationOrOff: Kind<number> = {
  ...duration,
  hint: `${duration.hint}, or "off"`,
  parse: (text) => (text === 'off' ? Infinity : duration.parse(text)),
};

/** `npm run dev` starts in the project's root, and says in INIT_CWD where it was typed. */
const typedIn = (): string | undefined =>
  process.env.npm_lifecycle_event === 'dev' && process.env.npm_package_name === NAME ? process.env.INIT_CWD : undefined;

export function devCommand(command: Command): void {
  command
    .description('Run the allocator on an in-memory fleet, with no cluster, and optionally your game beside it')
    .option(
      '--fleet <path>',
      'a file or folder of Fleet, FleetAutoscaler, GameServer and Node manifests, in YAML or JSON (repeatable)',
      repeated,
    )
    .option('--run <command>', 'start this game for each server; {port} in it, and its variable PORT, are its port')
    .addOption(
      new Option(
        '--attach [port]',
        "serve a game that you start yourself, and that listens on this port (default: the Fleet's containerPort)",
      ).argParser(as(fixedPort)),
    )
    .option('--max-games <count>', 'the most processes of --run at once', as(integer(1, 1000)), 20)
    .option(
      '--servers <count>',
      'size of the built-in Fleet (default: 10, or 2 with --run), and of a Fleet without replicas (default: 0)',
      as(integer(0, 1_000_000)),
    )
    .option(
      '--refill <duration>',
      'replace each taken server this soon, or none at all with "off" (default: as on a cluster; 1s for the built-in Fleet)',
      as(durationOrOff),
    )
    .option(
      '--match-length <duration>',
      'when an Allocated server shuts down; 0 for never (default: 10m, or never beside games)',
      as(limit),
    )
    .option('--port <port>', 'one port for gRPC and REST; 0 for any', as(port))
    .option('--certs-dir <dir>', 'where its certificates are kept (default: ~/.local/state/usher/dev)')
    .option('--json', 'print one line with the addresses and certificate paths, and all else to standard error');
  const readSettings = addSettings(command, DEV_SETTINGS);

  command.action(async (flags: DevFlags) => {
    if (flags.run?.trim() === '') throw new Error('--run needs a command');
    // In cmd, single quotes are part of a word, so the command has been cut at its first space.
    if (process.platform === 'win32' && flags.run?.startsWith("'"))
      throw new Error('put the command of --run in double quotes');
    const shared = flags.port !== undefined && { GRPC_PORT: flags.port, HTTP_PORT: flags.port };
    const settings = { ...readSettings(), ...shared };
    const cwd = typedIn();
    const fleet = flags.fleet?.map((file) => (file === '-' || cwd === undefined ? file : path.resolve(cwd, file)));
    const { startDev } = await import('../../app/start-dev.js');
    const { devBanner, devJson } = await import('../output/dev-banner.js');
    const running = await startDev({ ...flags, fleet }, settings, cwd ?? process.cwd(), (facts) => {
      console.log(flags.json ? devJson(facts) : devBanner(facts));
    });
    stopOnSignal(running);
  });
}
