// Starts programs with Windows' Node.js.
import path from 'node:path';
import { onTestFinished } from 'vitest';
import { findTool, onPath, TOOLS_DIR } from '../../scripts/tools.js';
import { launch, succeed, tempDir, USHER } from '../support/processes.js';
import { WINE_ENV, WINE_NODE } from './wine.js';

export const IS_NATIVE = process.platform === 'win32';
export const NODE = IS_NATIVE ? [process.execPath] : WINE_NODE;
export const ENV = IS_NATIVE ? process.env : WINE_ENV;

export const windowsPath = (file) => (IS_NATIVE ? file : `Z:${file.replaceAll('/', '\\')}`);

export function startNode(args, { env, ...options } = {}) {
  const child = launch(NODE[0], [...NODE.slice(1), ...args], { env: { ...ENV, ...env }, ...options });
  onTestFinished(() => child.stop());
  return child;
}

export async function runNode(args, options) {
  const child = startNode(args, options);
  return { code: await child.exited, output: child.output() };
}

export const runUsher = (args, options) => runNode([windowsPath(USHER), ...args], options);

/** Resolves to a folder with game.exe. On Windows, Go must be on PATH. */
export async function buildGame() {
  const dir = tempDir();
  const env = {
    ...process.env,
    GOOS: 'windows',
    GOARCH: 'amd64',
    CGO_ENABLED: '0',
    GOFLAGS: '',
    GOTOOLCHAIN: 'local',
    GOPROXY: 'off',
    GOCACHE: path.join(TOOLS_DIR, 'go-cache'),
  };
  await succeed(
    findTool('go') ?? onPath('go')[0] ?? 'go',
    ['build', '-o', path.join(dir, 'game.exe'), path.join(import.meta.dirname, 'game/main.go')],
    { env },
  );
  return dir;
}
