// The CA that each cluster of a set issues from, and the others that it trusts.
import type { X509Certificate } from 'node:crypto';
import type { StoredSecret } from '../issuer/secrets.js';
import { checkCa, issue, type KeyPair } from '../net/tls/issue.js';
import { parseCertificates } from '../net/tls/pem.js';
import { messageOf } from '../protocol/errors.js';

export const ROOT_SECRET = 'usher-root';
const DAYS = 3650;

export interface CaFacts {
  readonly context: string;
  /** The Secret that its certificates come from, if it has any. */
  readonly current: StoredSecret | undefined;
  /** That Secret is the issuer's own, which the chart cannot share. */
  readonly isIssuers: boolean;
  readonly root: StoredSecret;
}

export interface CaStep {
  /** For allocator.tls.existingCASecret. */
  readonly secret: string;
  /** What to store in ROOT_SECRET, unless nothing need change. */
  readonly write?: { readonly stored: StoredSecret; readonly pair: KeyPair };
  readonly summary: string;
}

const isSameCa = (a: X509Certificate, b: X509Certificate) => a.subject === b.subject && a.publicKey.equals(b.publicKey);

function caIn(context: string, { namespace, name, files }: StoredSecret) {
  const pair = { cert: files['tls.crt'] ?? '', key: files['tls.key'] ?? '' };
  try {
    checkCa(pair);
  } catch (error) {
    const problem = pair.cert ? messageOf(error) : 'it is missing, or has no tls.crt';
    throw new Error(`context ${context}: the Secret ${namespace}/${name} is not a CA: ${problem}`, { cause: error });
  }
  const trusted = parseCertificates(pair.cert) as [X509Certificate, ...X509Certificate[]];
  return { context, pair, trusted, issuing: trusted[0] };
}

/**
 * A cluster that has a CA keeps it, so that none of its clients is locked out, and trusts the others' too. One that has
 * none gets the first one's, or a new one.
 */
export function planCas(clusters: readonly CaFacts[]): CaStep[] {
  const owned = clusters.map(({ context, current }) => current && caIn(context, current));
  const existing = owned.filter((each) => each !== undefined);
  const shared = existing[0]?.pair ?? issue({ role: 'ca', commonName: 'Usher CA', days: DAYS });
  return clusters.map(({ context, current, isIssuers, root }, index) => {
    const own = owned[index];
    const { cert, key } = own?.pair ?? shared;
    const trusted = parseCertificates(cert);
    const strangers = existing.filter(({ issuing }) => {
      const isNew = !trusted.some((each) => isSameCa(each, issuing));
      if (isNew) trusted.push(issuing);
      return isNew;
    });
    if (current && !isIssuers && strangers.length === 0)
      return { secret: current.name, summary: `keeps the CA in the Secret ${current.name}` };

    if (own && root.metadata && !isSameCa(caIn(context, root).issuing, own.issuing))
      throw new Error(
        `context ${context}: the Secret ${ROOT_SECRET} holds a CA that is not in use. Delete or rename it`,
      );
    const source = own ? 'keeps its CA' : existing[0] ? `gets the CA of ${existing[0].context}` : 'gets a new CA';
    const trust =
      strangers.length > 0 ? `, and trusts that of ${strangers.map((each) => each.context).join(', ')}` : '';
    return {
      secret: ROOT_SECRET,
      write: { stored: root, pair: { cert: trusted.join(''), key } },
      summary: `${source}${trust}, in the Secret ${ROOT_SECRET}`,
    };
  });
}
