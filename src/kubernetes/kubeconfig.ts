import { homedir } from 'node:os';
import path from 'node:path';
import type { KubeConfig } from '@kubernetes/client-node';
import { messageOf, quote } from '../allocation/errors.js';

export const defaultKubeconfig = (): string => path.join(homedir(), '.kube', 'config');

async function merge(files: readonly string[]): Promise<KubeConfig> {
  const { KubeConfig } = await import('@kubernetes/client-node');
  const config = new KubeConfig();
  // As with kubectl, the first file to define a name wins.
  for (const file of files) {
    const part = new KubeConfig();
    part.loadFromFile(file);
    config.clusters = [...config.getClusters(), ...part.getClusters()];
    config.users = [...config.getUsers(), ...part.getUsers()];
    config.contexts = [...config.getContexts(), ...part.getContexts()];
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
    // Throws here, where the file can be named.
    new URL(cluster.server);
    return config;
  } catch (error) {
    throw new Error(`KUBECONFIG: cannot use ${files}: ${messageOf(error)}`, { cause: error });
  }
}
