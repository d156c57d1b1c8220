import { constants, type X509Certificate } from 'node:crypto';
import type { SecureContextOptions } from 'node:tls';
import type { ClientTrust } from './client-cas.js';
import { Reloading, type ReloadReport } from './reloading.js';
import { serverCertificateIn, type CertificateDir, type ServerCertificate } from './server-certificate.js';

const EXPIRY_CHECK_MS = 1000;
/** As in the chart's alert. cert-manager renews its usual certificates 30 days ahead. */
export const WARNING_SECONDS = 21 * 86_400;

export interface CertificateExpiry {
  readonly role: CertificateDir['role'] | 'client-ca';
  readonly file: string;
  readonly seconds: number;
}

export interface GateReport extends ReloadReport {
  expiresSoon(certificate: CertificateExpiry): void;
  expired(certificate: CertificateExpiry): void;
}

/** The server's certificate and the clients that it trusts, both following their sources. */
export class Gate {
  /** Called after either has changed. */
  readonly listeners = new Set<() => void>();
  private readonly server: Reloading<ServerCertificate>;
  private readonly expiryTimer: NodeJS.Timeout;
  private unwarned: CertificateExpiry[];
  private unexpired: CertificateExpiry[];

  /** Without `clients`, every client is admitted. */
  constructor(
    private readonly certificate: CertificateDir,
    private readonly clients: ClientTrust | undefined,
    private readonly report: GateReport,
  ) {
    this.server = new Reloading(serverCertificateIn(certificate), report);
    for (const source of [this.server, clients]) {
      if (!source) continue;
      source.onChange = () => {
        this.unwarned = this.unexpired = this.expiries();
        for (const listener of this.listeners) listener();
      };
    }
    this.unwarned = this.unexpired = this.expiries();
    this.reportExpiries();
    this.expiryTimer = setInterval(this.reportExpiries.bind(this), EXPIRY_CHECK_MS).unref();
  }

  get own(): ServerCertificate {
    return this.server.current;
  }

  get wantsClientCertificate(): boolean {
    return this.clients !== undefined;
  }

  get context(): SecureContextOptions {
    const { cert, key } = this.server.current;
    // No resumption, because a resumed session does not show the client's chain. An omitted `ca` means public roots.
    return { cert, key, ca: [], minVersion: 'TLSv1.2', secureOptions: constants.SSL_OP_NO_TICKET };
  }

  /** Why no client could connect, if none could. */
  get unreadiness(): string | undefined {
    const hasExpired = ({ validTo }: X509Certificate) => Date.parse(validTo) < Date.now();
    if (hasExpired(this.server.current.leaf)) return 'the server certificate has expired';
    const trusted = [...(this.clients?.cas?.values() ?? [])].flat();
    return trusted.length > 0 && trusted.every(hasExpired) ? 'every trusted client CA has expired' : undefined;
  }

  refusalOf(chain: readonly X509Certificate[]): string | undefined {
    return this.clients?.refusalOf(chain);
  }

  /** For each file, its first certificate to expire. */
  expiries(): CertificateExpiry[] {
    const earliest = (all: readonly X509Certificate[]) =>
      Math.min(...all.map(({ validTo }) => Date.parse(validTo))) / 1000;
    const cas = [...(this.clients?.cas ?? [])].filter(([, all]) => all.length > 0);
    return [
      { role: this.certificate.role, file: 'tls.crt', seconds: earliest([this.server.current.leaf]) },
      ...cas.map(([file, all]) => ({ role: 'client-ca' as const, file, seconds: earliest(all) })),
    ];
  }

  close(): void {
    clearInterval(this.expiryTimer);
    this.server.close();
    this.clients?.close();
  }

  /** Clients hang up on an expired certificate without saying why, so nothing else would show it. */
  private reportExpiries(): void {
    const now = Date.now() / 1000;
    const isNear = ({ seconds }: CertificateExpiry) => seconds < now + WARNING_SECONDS;
    for (const each of this.unwarned) if (isNear(each) && each.seconds >= now) this.report.expiresSoon(each);
    this.unwarned = this.unwarned.filter((each) => !isNear(each));
    for (const each of this.unexpired) if (each.seconds < now) this.report.expired(each);
    this.unexpired = this.unexpired.filter(({ seconds }) => seconds >= now);
  }
}
