import https from 'node:https';
import { json } from 'node:stream/consumers';
import { messageOf } from '../protocol/errors.js';
import type { ServerCertificate } from '../net/tls/server-certificate.js';
import { formatTarget, parseTarget, resolverFor, type Target } from '../protocol/targets.js';
import { REPORT_LASTS_SECONDS, type ReplicaReport } from './counts.js';

export const REPORT_PATH = '/demand';
const TIMEOUT_MS = 2000;
const RESOLVE_EVERY_MS = 5000;

export interface ReplicaLinksSetup {
  /** As host:port. A name stands for all of its addresses. */
  readonly addresses: readonly string[];
  readonly dnsServers: readonly string[] | undefined;
  readonly replica: string;
  /** Every replica has the same one, and knows the others by it. */
  readonly certificate: () => ServerCertificate;
  readonly heard: (report: ReplicaReport) => void;
}

interface Link extends Target {
  isOwn: boolean;
  isBusy: boolean;
  heardAt: number;
  cause: string;
}

/** Swaps reports with the other replicas of this cluster. One that is not yet in DNS here is heard when it calls. */
export class ReplicaLinks {
  private links = new Map<string, Link>();
  private lookUpFailure: string | undefined = 'they are still being looked up';
  private resolvedAt = -Infinity;
  private agent: { readonly certificate: ServerCertificate; readonly pool: https.Agent } | undefined;
  private readonly resolve: (host: string) => Promise<string[]>;

  constructor(private readonly setup: ReplicaLinksSetup) {
    this.resolve = resolverFor(setup.dnsServers);
  }

  /** Why some replica's calls may be unknown, if so. */
  get silence(): string | undefined {
    if (this.lookUpFailure) return `the other replicas are not known: ${this.lookUpFailure}`;
    const isSilent = ({ isOwn, heardAt }: Link) => !isOwn && performance.now() - heardAt > REPORT_LASTS_SECONDS * 1000;
    const link = [...this.links.values()].find(isSilent);
    return link && `the replica at ${formatTarget(link)} cannot be heard: ${link.cause}`;
  }

  send(report: ReplicaReport): void {
    if (performance.now() - this.resolvedAt > RESOLVE_EVERY_MS) void this.lookUp();
    const body = JSON.stringify(report);
    for (const link of this.links.values()) if (!link.isOwn && !link.isBusy) void this.swap(link, body);
  }

  close(): void {
    this.agent?.pool.destroy();
  }

  private async lookUp(): Promise<void> {
    this.resolvedAt = Infinity;
    try {
      const targets = this.setup.addresses.map(async (address) => {
        const { host, port } = parseTarget(address);
        return (await this.resolve(host)).map((ip) => ({ host: ip, port }));
      });
      const unheard = { isOwn: false, isBusy: false, heardAt: -Infinity, cause: 'it has yet to answer' };
      const linkTo = (target: Target) => this.links.get(formatTarget(target)) ?? { ...target, ...unheard };
      this.links = new Map((await Promise.all(targets)).flat().map((each) => [formatTarget(each), linkTo(each)]));
      this.lookUpFailure = undefined;
    } catch (error) {
      this.lookUpFailure = messageOf(error);
    }
    this.resolvedAt = performance.now();
  }

  private async swap(link: Link, body: string): Promise<void> {
    link.isBusy = true;
    try {
      const report = await this.post(link, body);
      link.isOwn = report.replica === this.setup.replica;
      link.heardAt = performance.now();
      link.cause = 'it is slow to answer';
      if (!link.isOwn) this.setup.heard(report);
    } catch (error) {
      link.cause = messageOf(error);
    }
    link.isBusy = false;
  }

  private post({ host, port }: Target, body: string): Promise<ReplicaReport> {
    const options = { host, port, path: REPORT_PATH, method: 'POST', agent: this.pool() };
    return new Promise((resolve, reject) => {
      https
        .request({ ...options, signal: AbortSignal.timeout(TIMEOUT_MS) }, (reply) => {
          if (reply.statusCode === 200) resolve(json(reply) as Promise<ReplicaReport>);
          else reject(new Error(`it answers with the status ${reply.resume().statusCode ?? 0}`));
        })
        .on('error', reject)
        .end(body);
    });
  }

  private pool(): https.Agent {
    const certificate = this.setup.certificate();
    if (this.agent?.certificate === certificate) return this.agent.pool;
    this.agent?.pool.destroy();
    const { cert, key, leaf } = certificate;
    const pool = new https.Agent({
      cert,
      key,
      keepAlive: true,
      maxCachedSessions: 0,
      // The only certificate that is trusted is this very one, whatever its names.
      ca: leaf.toString(),
      allowPartialTrustChain: true,
      checkServerIdentity: (_host, { raw }) =>
        raw.equals(leaf.raw) ? undefined : new Error('it has another certificate'),
    });
    this.agent = { certificate, pool };
    return pool;
  }
}
