import { existsSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import path from 'node:path';
import { messageOf, quote } from '../../../protocol/errors.js';
import { Field } from '../../../base/parsing/field.js';

export const defaultKubeconfig = (): string => path.join(homedir(), '.kube', 'config');

/** A cluster or a user. */
export interface Entry {
  readonly fields: Field;
  /** The folder of its file, which its relative paths start from. */
  readonly dir: string;
}

/** One context of a kubeconfig. */
export interface Kubeconfig {
  /** As KUBECONFIG names them. */
  readonly files: string;
  readonly cluster: Entry;
  readonly user: Entry;
  readonly namespace: string;
}

export const unusable = (files: string, cause: unknown): Error =>
  new Error(`KUBECONFIG: cannot use ${files}: ${messageOf(cause)}`, { cause });

/** As with kubectl, files that do not exist are passed over. */
async function readAll(files: string): Promise<Entry[]> {
  const { parseDocuments } = await import('../../../base/parsing/documents.js');
  const found = files.split(path.delimiter).filter((file) => file && existsSync(file));
  if (found.length === 0) throw new Error('there is no such file');
  return found.map((file) => ({
    fields: new Field(parseDocuments(readFileSync(file))[0], 'json'),
    dir: path.dirname(path.resolve(file)),
  }));
}

/** The first file to define a name wins. What is in an entry is not read yet: kubectl minds only those in use. */
function entriesOf(documents: readonly Entry[], kind: 'cluster' | 'user' | 'context'): Map<string, Entry> {
  const entries = new Map<string, Entry>();
  for (const { fields, dir } of documents) {
    for (const item of fields.get(`${kind}s`).list()) {
      const name = item.get('name').string();
      if (!entries.has(name)) entries.set(name, { fields: item.get(kind), dir });
    }
  }
  return entries;
}

/** Reads a list of files as KUBECONFIG holds it, and picks `context` or else the current one. */
export async function loadKubeconfig(list: string | undefined, context?: string): Promise<Kubeconfig> {
  const files = (list ?? '') || defaultKubeconfig();
  try {
    const documents = await readAll(files);
    const contexts = entriesOf(documents, 'context');
    const name = context ?? documents.map(({ fields }) => fields.get('current-context').string()).find(Boolean);
    if (name === undefined) throw new Error('it has no current context');
    const chosen = contexts.get(name)?.fields;
    if (!chosen) throw new Error(`it has no context ${quote(name)}, only ${[...contexts.keys()].join(', ') || 'none'}`);
    const clusterName = chosen.get('cluster').string();
    const cluster = entriesOf(documents, 'cluster').get(clusterName);
    if (!cluster?.fields.get('server').string()) {
      throw new Error(`its context ${quote(name)} needs a cluster ${quote(clusterName)} with a server`);
    }
    const user = entriesOf(documents, 'user').get(chosen.get('user').string());
    return {
      files,
      cluster,
      user: user ?? { fields: new Field({}, 'json'), dir: cluster.dir },
      namespace: chosen.get('namespace').string() || 'default',
    };
  } catch (error) {
    throw unusable(files, error);
  }
}

/** A setting such as `client-key`, which names a file, or has a twin that ends in `-data`. */
export function readFileSetting({ fields, dir }: Entry, name: string): string | undefined {
  const [data, file] = [fields.get(`${name}-data`).string(), fields.get(name).string()];
  if (data) return Buffer.from(data, 'base64').toString();
  return file ? readFileSync(path.resolve(dir, file), 'utf8') : undefined;
}
