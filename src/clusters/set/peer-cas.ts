// Which CAs can make a peer. Trusting a CA for clients must not let it sign for one who can act as any of them.
import type { X509Certificate } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { decodeText } from '../../base/parsing/text.js';
import type { ClientCas, TrustedFolder } from '../../net/tls/client-cas.js';
import { parseCertificates } from '../../net/tls/pem.js';
import { Reloading, type Reloadable, type ReloadReport } from '../../net/tls/reloading.js';
import { hasSigned, verifyClient } from '../../net/tls/verify-client.js';

type Chain = readonly X509Certificate[];

/** The certificates that another peer's chain may lead to. `own` is this replica's peer certificate, with its chain. */
export const peerAnchors = (own: Chain, clientCas: ClientCas, namedFiles: readonly string[]): X509Certificate[] => [
  ...own,
  ...[...clientCas].flatMap(([file, cas]) =>
    cas.filter((ca) => namedFiles.includes(file) || own.some((each) => hasSigned(ca, each))),
  ),
];

const ownChainIn = (file: string): Reloadable<Chain> => ({
  what: 'CLUSTER_SET_TLS_DIR',
  // The issuer may write it after the Pod has started. Membership reports one that stays missing.
  read: () => new Map(existsSync(file) ? [[file, readFileSync(file)]] : []),
  parse(files, previous, warn) {
    const bytes = files.get(file);
    try {
      if (bytes) return parseCertificates(decodeText(bytes));
    } catch {
      warn('tls.crt holds no certificate that can be read');
    }
    return previous ?? [];
  },
});

/** Follows the files, also for connections that are open. */
export class PeerCas {
  private readonly own: Reloading<Chain>;
  private known: { own: Chain; clientCas: ClientCas; verdicts: WeakMap<Chain, boolean> } | undefined;

  constructor(
    dir: string,
    private readonly clients: Pick<TrustedFolder, 'cas'>,
    private readonly namedFiles: readonly string[],
    report: ReloadReport,
  ) {
    this.own = new Reloading(ownChainIn(path.join(dir, 'tls.crt')), report);
  }

  readonly haveIssued = (chain: Chain): boolean => {
    const [own, clientCas] = [this.own.current, this.clients.cas];
    if (this.known?.own !== own || this.known.clientCas !== clientCas) {
      this.known = { own, clientCas, verdicts: new WeakMap() };
    }
    const { verdicts } = this.known;
    const verdict = verdicts.get(chain) ?? !verifyClient(chain, peerAnchors(own, clientCas, this.namedFiles));
    verdicts.set(chain, verdict);
    return verdict;
  };

  close(): void {
    this.own.close();
  }
}
