import type { X509Certificate } from 'node:crypto';
import { readdirSync, readFileSync, statSync } from 'node:fs';
import path from 'node:path';
import { messageOf } from '../../protocol/errors.js';
import { decodeText } from '../../base/parsing/text.js';
import { parseCertificates } from './pem.js';
import { Reloading, type Reloadable, type ReloadReport } from './reloading.js';
import { verifyClient } from './verify-client.js';

/** By file name. */
export type ClientCas = ReadonlyMap<string, readonly X509Certificate[]>;

/** Which clients are admitted. */
export interface ClientTrust {
  onChange: () => void;
  /** Those whose expiry is reported. */
  readonly cas?: ClientCas;
  refusalOf(chain: readonly X509Certificate[]): string | undefined;
  close(): void;
}

const clientCasIn = (dir: string): Reloadable<ClientCas> => ({
  what: 'CLIENT_CA_DIR',
  read() {
    const isFile = (name: string) => statSync(path.join(dir, name), { throwIfNoEntry: false })?.isFile();
    const names = readdirSync(dir).filter((name) => /\.(?:crt|pem)$/.test(name) && isFile(name));
    return new Map(names.map((name) => [name, readFileSync(path.join(dir, name))]));
  },
  // A bad file keeps its last good content, so that it can neither lock clients out nor hold up a removal elsewhere.
  parse(files, previous, warn) {
    const cas = new Map<string, readonly X509Certificate[]>();
    const problems: string[] = [];
    for (const [name, bytes] of files) {
      try {
        cas.set(name, parseCertificates(decodeText(bytes)));
      } catch (error) {
        problems.push(`${name}: ${messageOf(error)}`);
        cas.set(name, previous?.get(name) ?? []);
      }
    }
    const isEmpty = [...cas.values()].flat().length === 0;
    if (isEmpty && problems.length > 0) throw new Error(problems.join('; '));
    if (isEmpty) problems.push(`${dir} has no certificate in a *.crt or *.pem file, so no client is admitted`);
    for (const problem of problems) warn(problem);
    return cas;
  },
});

/** The clients whose certificates lead to one in a folder. */
export class TrustedFolder extends Reloading<ClientCas> implements ClientTrust {
  constructor(dir: string, report: ReloadReport) {
    super(clientCasIn(dir), report);
  }

  get cas(): ClientCas {
    return this.current;
  }

  refusalOf(chain: readonly X509Certificate[]): string | undefined {
    return verifyClient(chain, [...this.current.values()].flat());
  }
}
