import { messageOf } from '../../protocol/errors.js';
import { parseCertificates } from '../../net/tls/pem.js';
import type { ApiClient } from '../../store/kubernetes/client/api-client.js';
import { pathOf } from '../../store/kubernetes/objects.js';
import { Reflector } from '../../store/kubernetes/reflector.js';
import { Mirror } from '../../store/mirror.js';
import type { PeerAccess } from './peer.js';
import { decodeSecret, type PeerSecret, type Policy } from './policy.js';
import type { PeerReport } from './report.js';

/** Follows one Secret by name, so that Usher never reads another, and a Role can list the names that it may read. */
export class SecretWatch {
  private secret: PeerSecret | undefined;
  private readonly mirror: Mirror<PeerSecret>;
  private readonly reflector: Reflector<PeerSecret>;

  constructor(api: ApiClient, { namespace, secretName }: Policy, report: PeerReport, changed: () => void) {
    this.mirror = new Mirror({
      resource: 'secrets',
      idOf: () => secretName,
      set: (_id, secret) => (this.secret = secret),
      changed,
      report,
    });
    const query = { fieldSelector: `metadata.name=${secretName}` };
    const source = { path: pathOf('/api/v1', 'secrets', namespace), query, decode: decodeSecret };
    this.reflector = new Reflector(api, source, this.mirror);
  }

  accessFor({ secretName, serverCa }: Policy): PeerAccess {
    const { secret, mirror } = this;
    if (mirror.refusal) return { problem: `Secret ${secretName} cannot be read: ${mirror.refusal.cause}` };
    if (!secret) return mirror.hasSettled ? { problem: `Secret ${secretName} does not exist` } : 'loading';
    const { cert, key } = secret;
    if (!cert || !key) return { problem: `Secret ${secretName} has no ${cert ? 'tls.key' : 'tls.crt'}` };

    let ca = '';
    for (const [source, pem] of Object.entries({ serverCa, [`ca.crt of Secret ${secretName}`]: secret.ca })) {
      try {
        ca += parseCertificates(pem).join('');
      } catch (error) {
        return { problem: `${source}: ${messageOf(error)}` };
      }
    }
    return { tls: { cert, key, ca: ca || undefined } };
  }

  stop(): void {
    this.reflector.stop();
  }
}
