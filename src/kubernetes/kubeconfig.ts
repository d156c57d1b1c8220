import { existsSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import path from 'node:path';
import type { KubeConfig, User } from '@kubernetes/client-node';
import { messageOf, quote } from '../allocation/errors.js';
import { Field } from '../input/field.js';

export const defaultKubeconfig = (): string => path.join(homedir(), '.kube', 'config');

/** The library knows no `tokenFile`. As in kubectl, it wins over `token`, and is read again because tokens rotate. */
function followTokenFile(user: User, file: string): void {
  Object.defineProperty(user, 'token', { get: () => readFileSync(file, 'utf8').trim() });
}

async function readOne(file: string): Promise<KubeConfig> {
  const { KubeConfig } = await import('@kubernetes/client-node');
  const { parseDocuments } = await import('../input/documents.js');
  const [document = {}] = parseDocuments(readFileSync(file));
  const config = new KubeConfig();
  // kubectl minds a broken entry only if it is the one in use.
  config.loadFromString(JSON.stringify(document), { onInvalidEntry: 'filter' });
  const dir = path.dirname(path.resolve(file));
  config.makePathsAbsolute(dir);
  for (const entry of new Field(document, 'json').get('users').list()) {
    const user = config.getUser(entry.get('name').string());
    const [tokenFile, command] = [
      entry.get('user').get('tokenFile').string(),
      entry.get('user').get('exec').get('command').string(),
    ];
    if (user && tokenFile) followTokenFile(user, path.resolve(dir, tokenFile));
    if (user && command !== path.basename(command))
      Object.assign(user.exec as object, { command: path.resolve(dir, command) });
  }
  config.clusters = config
    .getClusters()
    .map((each) => (each.server.includes('://') ? each : { ...each, server: `https://${each.server}` }));
  return config;
}

/** As with kubectl, files that do not exist are passed over, and the first file to define a name wins. */
async function merge(files: readonly string[]): Promise<KubeConfig> {
  const [config, ...others] = await Promise.all(files.filter((file) => existsSync(file)).map(readOne));
  if (!config) throw new Error('there is no such file');
  for (const part of others) {
    config.clusters.push(...part.clusters);
    config.users.push(...part.users);
    config.contexts.push(...part.contexts);
    config.currentContext ||= part.currentContext;
  }
  return config;
}

/** Reads a list of files as KUBECONFIG holds it. The result's current context is `context`, and has a cluster. */
export async function loadKubeconfig(list: string | undefined, context?: string): Promise<KubeConfig> {
  const files = (list ?? '') || defaultKubeconfig();
  try {
    const config = await merge(files.split(path.delimiter).filter(Boolean));
    const names = config.getContexts().map(({ name }) => name);
    if (context !== undefined && !names.includes(context)) {
      throw new Error(`it has no context ${quote(context)}, only ${names.join(', ') || 'none'}`);
    }
    config.currentContext = context ?? config.currentContext;
    const cluster = config.currentContext ? config.getCurrentCluster() : undefined;
    if (!cluster) throw new Error('it has no current context with a cluster');
    if (cluster.proxyUrl) throw new Error('proxy-url is not supported');
    // These throw here, where the file can be named.
    new URL(cluster.server);
    config.getCurrentUser()?.token?.trim();
    return config;
  } catch (error) {
    throw new Error(`KUBECONFIG: cannot use ${files}: ${messageOf(error)}`, { cause: error });
  }
}
