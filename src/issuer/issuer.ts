import { X509Certificate } from 'node:crypto';
import { messageOf } from '../protocol/errors.js';
import { checkCa, issue, renewRoot, type KeyPair } from '../net/tls/issue.js';
import { harmOfMoving, reasonToIssue, reasonToRenew, type Wanted } from './reasons.js';
import type { Files, Secrets, StoredSecret } from './secrets.js';

const DAYS = 3650;
/** The name of the Secret that holds a certificate's CA. */
const ISSUED_FROM = 'usher.dev/issued-from';

/** Its Secrets are named as the matchmaker's are, with a dash and its name added. */
export interface FurtherClient {
  readonly name: string;
  readonly copyNamespaces: readonly string[];
}

/** Which Secrets the issuer keeps. All are in `namespace`, apart from copies. */
export interface Plan {
  readonly namespace: string;
  readonly caSecret: string;
  /** If not, the CA is someone else's, and is only read. */
  readonly ownsCa: boolean;
  readonly serverSecret: string;
  /** Without names, the server's certificate is someone else's, and is only read. */
  readonly serverNames: readonly string[] | undefined;
  readonly clientSecret?: string | undefined;
  /** Holds the client's certificate and key, if someone else issues them. */
  readonly clientSourceSecret?: string | undefined;
  /** For the Pods of a cluster set. A peer can act as any caller, so this is never copied. */
  readonly peer?: { readonly secret: string; readonly name: string } | undefined;
  readonly copyNamespaces?: readonly string[] | undefined;
  readonly furtherClients?: readonly FurtherClient[] | undefined;
  /** A Role in each namespace that gets a copy. A copy is deleted with it. */
  readonly copyOwnerRole?: string | undefined;
}

export type Issued = (secret: string, reason: string) => void;

function pairIn({ namespace, name, files }: StoredSecret): KeyPair {
  const { 'tls.crt': cert, 'tls.key': key } = files;
  if (!cert || !key) throw new Error(`namespace ${namespace} has no Secret ${name} with tls.crt and tls.key`);
  return { cert, key };
}

const filesOf = ({ cert, key }: KeyPair): Files => ({ 'tls.crt': cert, 'tls.key': key });

/** Issues the chart's certificates where they are missing, wrong or due. A pass writes each Secret at most once. */
export class Issuer {
  constructor(
    private readonly plan: Plan,
    private readonly secrets: Secrets,
    private readonly issued: Issued,
  ) {}

  async pass(): Promise<void> {
    const { namespace, serverSecret, serverNames, clientSecret, clientSourceSecret, peer: wantedPeer } = this.plan;
    const read = (name: string) => this.secrets.read(namespace, name);
    const server = await read(serverSecret);
    const client = clientSecret === undefined ? undefined : await read(clientSecret);
    if (client && clientSourceSecret !== undefined) {
      return this.keepClients(client, async (stored) => {
        const source = await read(clientSourceSecret + stored.name.slice(client.name.length));
        const files = { ...filesOf(pairIn(source)), 'ca.crt': verifierOf(server) };
        await this.secrets.write(stored, { files });
        return files;
      });
    }

    const peer = wantedPeer && (await read(wantedPeer.secret));
    const ca = await this.keepCa([server, client, peer].filter((each) => each !== undefined));
    this.requireOverlap(ca, serverNames && server, [client, peer]);
    if (serverNames) {
      const order = { role: 'server', commonName: serverNames[0] ?? '', names: serverNames } as const;
      await this.keepCertificate(server, order, ca, { 'ca.crt': ca.cert });
    }
    if (wantedPeer && peer) {
      // A server's own Secret may lack its root, which is then most likely the CA that the clusters share.
      const roots = serverNames ? ca.cert : `${verifierOf(server).trimEnd()}\n${ca.cert}`;
      const order = { role: 'client', commonName: wantedPeer.name, isNameExact: true } as const;
      await this.keepCertificate(peer, order, ca, { 'ca.crt': roots });
    }
    if (!client) return;
    // The allocator trusts this copy of the CA, which changes only with an overlap. A server's Secret of ours has it too.
    const roots = serverNames ? { 'ca.crt': ca.cert } : { 'ca.crt': verifierOf(server), 'client-ca.crt': ca.cert };
    await this.keepClients(client, (stored, commonName) =>
      this.keepCertificate(stored, { role: 'client', commonName }, ca, roots),
    );
  }

  private async keepCa(certificates: readonly StoredSecret[]): Promise<KeyPair> {
    const { namespace, caSecret, ownsCa } = this.plan;
    const stored = await this.secrets.read(namespace, caSecret);
    if (ownsCa && !stored.metadata) return this.createCa(stored, certificates);
    const pair = pairIn(stored);
    try {
      checkCa(pair);
    } catch (error) {
      throw new Error(`the Secret ${namespace}/${caSecret} cannot issue: ${messageOf(error)}`, { cause: error });
    }
    const certificate = new X509Certificate(pair.cert);
    const reason = ownsCa && certificate.verify(certificate.publicKey) ? reasonToRenew(certificate) : undefined;
    if (!reason && Date.parse(certificate.validFrom) > Date.now()) {
      throw new Error(`the CA in the Secret ${namespace}/${caSecret} is not valid until ${certificate.validFrom}`);
    }
    if (!ownsCa) return pair;
    const kept = reason ? renewRoot(pair, DAYS) : pair;
    await this.secrets.write(stored, { files: filesOf(kept) });
    if (reason) this.issued(caSecret, reason);
    return kept;
  }

  /** Comes before any write, so that what is in use goes on working as it is. */
  private requireOverlap(ca: KeyPair, server: StoredSecret | undefined, clients: (StoredSecret | undefined)[]): void {
    const kept = [server, ...clients].filter((each) => each !== undefined);
    for (const each of kept) {
      const harm = harmOfMoving(each.files, each === server ? 'server' : 'client', ca.cert);
      if (!harm) continue;
      throw new Error(
        `${each.name} is from another CA than ${this.plan.caSecret}, and is left as it is, because ${harm}. ` +
          `Replace the CA as docs/access.md says, or lock out every client by deleting ` +
          kept.map(({ name }) => name).join(' and '),
      );
    }
  }

  private async createCa(stored: StoredSecret, certificates: readonly StoredSecret[]): Promise<KeyPair> {
    const { namespace, name } = stored;
    const inUse = certificates.filter(({ metadata }) => metadata?.annotations?.[ISSUED_FROM] === name);
    if (inUse.length > 0) {
      throw new Error(
        `the Secret ${namespace}/${name} is gone, and a new CA would lock out every client. Restore it, or start ` +
          `again by also deleting ${inUse.map((each) => each.name).join(' and ')}`,
      );
    }
    const pair = issue({ role: 'ca', commonName: `${name.replace(/-ca$/, '').slice(0, 61)} CA`, days: DAYS });
    await this.secrets.write(stored, { files: filesOf(pair) });
    this.issued(name, 'it is missing');
    return pair;
  }

  /** In `roots`, ca.crt is what verifies the server. */
  private async keepCertificate(stored: StoredSecret, wanted: Wanted, ca: KeyPair, roots: Files): Promise<Files> {
    const order = { ...wanted, days: DAYS, issuer: ca };
    const reason = reasonToIssue(stored.files, wanted, new X509Certificate(ca.cert));
    const files = { ...filesOf(reason ? issue(order) : pairIn(stored)), ...roots };
    await this.secrets.write(stored, { files, annotations: { [ISSUED_FROM]: this.plan.caSecret } });
    if (reason) this.issued(stored.name, reason);
    return files;
  }

  /** One client's or namespace's failure does not hold up the others. */
  private async keepClients(matchmaker: StoredSecret, keep: (stored: StoredSecret, name: string) => Promise<Files>) {
    const { namespace, copyNamespaces = [], furtherClients = [] } = this.plan;
    const problems: string[] = [];
    const note = (error: unknown) => void problems.push(messageOf(error));
    const keepOne = async (stored: StoredSecret, client: FurtherClient) => {
      const files = await keep(stored, client.name);
      for (const each of client.copyNamespaces) await this.copy(each, stored.name, files).catch(note);
    };
    await keepOne(matchmaker, { name: 'matchmaker', copyNamespaces }).catch(note);
    for (const client of furtherClients) {
      const reading = this.secrets.read(namespace, `${matchmaker.name}-${client.name}`);
      await reading.then((stored) => keepOne(stored, client)).catch(note);
    }
    if (problems.length > 0) throw new Error(problems.join('; '));
  }

  private async copy(namespace: string, name: string, files: Files): Promise<void> {
    const { copyOwnerRole } = this.plan;
    const owner = copyOwnerRole === undefined ? undefined : await this.secrets.roleAsOwner(namespace, copyOwnerRole);
    await this.secrets.write(await this.secrets.read(namespace, name), { files, owner });
  }
}

/** What a client needs to verify a server certificate that someone else issued. */
function verifierOf(server: StoredSecret): string {
  const { 'ca.crt': ca = '' } = server.files;
  return ca === '' ? pairIn(server).cert : ca;
}
