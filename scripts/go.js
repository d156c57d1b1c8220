// Runs Go offline on the Go client, with Debian's copies of its libraries.
import { mkdirSync, rmSync, symlinkSync } from 'node:fs';
import path from 'node:path';
import { findTool, TOOLS_DIR } from './tools.js';

export const GO_MODULE = 'example.com/usher/clients/go';

/** The folder and variables for a `go` command that names packages by their paths under example.com/usher. */
export function goSetup() {
  const workspace = path.join(TOOLS_DIR, 'go-workspace');
  const project = path.join(workspace, 'src/example.com/usher');
  mkdirSync(project, { recursive: true });
  for (const folder of ['clients', 'test']) {
    const [link, target] = [path.join(project, folder), path.join(import.meta.dirname, '..', folder)];
    rmSync(link, { force: true });
    symlinkSync(target, link);
  }
  const GOPATH = [workspace, findTool('go-libraries')].join(path.delimiter);
  const own = { GOPATH, GO111MODULE: 'off', GOFLAGS: '', GOTOOLCHAIN: 'local', GOPROXY: 'off', CGO_ENABLED: '0' };
  return { cwd: workspace, env: { ...process.env, ...own, GOCACHE: path.join(workspace, 'cache'), GOMAXPROCS: '' } };
}
