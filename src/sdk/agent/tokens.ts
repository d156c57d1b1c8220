import { createHash } from 'node:crypto';
import { UsherError } from '../../protocol/errors.js';
import type { ApiClient } from '../../store/kubernetes/client/api-client.js';
import { askApiServer } from './ask-api-server.js';
import type { Pod } from './pod.js';
import type { Pods } from './pods.js';

/** A token for this audience is of no use at the API server. The Pod's ordinary token is accepted too. */
const AUDIENCE = 'usher.dev/agent';
const REVIEWS_PATH = '/apis/authentication.k8s.io/v1/tokenreviews';
const POD_UID = 'authentication.kubernetes.io/pod-uid';

interface Claims {
  readonly podUid: string;
  readonly expiresAt: number;
  readonly isForAgent: boolean;
}

interface Review {
  readonly status?: {
    readonly authenticated?: boolean;
    readonly user?: { readonly extra?: Record<string, string[] | undefined> };
  };
}

/** What a token says of itself, which proves nothing until it has been reviewed. */
export function claimsOf(token: string): Claims | undefined {
  try {
    const payload = JSON.parse(Buffer.from(token.split('.')[1] ?? '', 'base64url').toString()) as {
      aud: unknown;
      exp: unknown;
      'kubernetes.io': { pod: { uid: unknown } };
    };
    const podUid = payload['kubernetes.io'].pod.uid;
    if (typeof podUid !== 'string' || typeof payload.exp !== 'number') return undefined;
    return { podUid, expiresAt: payload.exp * 1000, isForAgent: [payload.aud].flat().includes(AUDIENCE) };
  } catch {
    return undefined;
  }
}

const hashOf = (token: string): string => createHash('sha256').update(token).digest('base64');

export const unauthenticated = (message: string): UsherError => new UsherError('UNAUTHENTICATED', message);

/** Finds the Pod that a ServiceAccount token is bound to. Each token is reviewed by the API server once. */
export class Tokens {
  /** The hash of each Pod's last good token. */
  private readonly reviewed = new Map<string, string>();
  /** By hash. Calls that wait together share one review, and so stay in order. */
  private readonly reviews = new Map<string, Promise<void>>();

  constructor(
    private readonly api: ApiClient,
    private readonly pods: Pods,
  ) {
    pods.onGone.add(({ uid }) => this.reviewed.delete(uid));
  }

  /** The uid of a token's Pod, if the token has been reviewed already. */
  knownUidOf(token: string): string | undefined {
    const uid = claimsOf(token)?.podUid;
    return uid !== undefined && this.reviewed.get(uid) === hashOf(token) ? uid : undefined;
  }

  /** `beforeReview` may throw, to limit how often a caller can make the agent ask. */
  async podOf(token: string, beforeReview: (claimedUid: string) => void): Promise<Pod> {
    const claims = claimsOf(token);
    if (!claims) throw unauthenticated('the token is not a ServiceAccount token that is bound to a Pod');
    if (Date.now() >= claims.expiresAt) throw unauthenticated('the token has expired');
    const livePod = () => {
      const pod = this.pods.get(claims.podUid);
      if (pod) return pod;
      throw unauthenticated("the token's Pod is not live on this node");
    };
    const hash = hashOf(token);
    if (this.reviewed.get(livePod().uid) === hash) return livePod();

    if (!this.reviews.has(hash)) {
      beforeReview(claims.podUid);
      this.reviews.set(
        hash,
        this.review(token, claims).finally(() => this.reviews.delete(hash)),
      );
    }
    await this.reviews.get(hash);
    this.reviewed.set(livePod().uid, hash);
    return livePod();
  }

  private async review(token: string, { isForAgent, podUid }: Claims): Promise<void> {
    const spec = { token, ...(isForAgent && { audiences: [AUDIENCE] }) };
    const { status } = ((await askApiServer(this.api, REVIEWS_PATH, { spec })) ?? {}) as Review;
    if (!status?.authenticated || status.user?.extra?.[POD_UID]?.[0] !== podUid) {
      throw unauthenticated('the API server does not accept the token');
    }
  }
}
