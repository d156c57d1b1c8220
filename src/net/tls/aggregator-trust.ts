import type { X509Certificate } from 'node:crypto';
import { messageOf, quote } from '../../protocol/errors.js';
import { Field } from '../../base/parsing/field.js';
import type { ApiClient } from '../../store/kubernetes/client/api-client.js';
import { pathOf, type Maybe } from '../../store/kubernetes/objects.js';
import { Reflector } from '../../store/kubernetes/reflector.js';
import { Mirror } from '../../store/mirror.js';
import type { WatchReport } from '../../store/store.js';
import type { Exchange } from '../transport/exchange.js';
import type { ClientTrust } from './client-cas.js';
import { extensionsOf } from './extensions.js';
import { parseCertificates } from './pem.js';
import type { ReloadReport } from './reloading.js';
import { verifyClient } from './verify-client.js';

const NAMESPACE = 'kube-system';
const NAME = 'extension-apiserver-authentication';
const CA_KEY = 'requestheader-client-ca-file';

type Data = Readonly<Record<string, string>>;

interface Trust {
  readonly cas: readonly X509Certificate[];
  /** Empty for any name. */
  readonly names: readonly string[];
  readonly userHeaders: readonly string[];
}

function trustIn(data: Data): Trust {
  const listAt = (key: string) => new Field(JSON.parse((data[key] ?? '') || '[]'), 'json', key).strings();
  const cas = parseCertificates(data[CA_KEY] ?? '');
  if (cas.length === 0) throw new Error(`it has no ${CA_KEY}, so the API server's aggregation layer is not set up`);
  const userHeaders = listAt('requestheader-username-headers').map((header) => header.toLowerCase());
  return { cas, names: listAt('requestheader-allowed-names'), userHeaders };
}

/**
 * Who the aggregator is: the part of the API server that passes calls on to an APIService. The API server publishes
 * that in a ConfigMap. Like a file, the last good content stays in use.
 */
export class AggregatorTrust implements ClientTrust {
  onChange: () => void = () => undefined;
  private trust: Trust | undefined;
  private problem: string | undefined;
  private readonly mirror: Mirror<Data>;
  private readonly reflector: Reflector<Data>;

  constructor(
    api: ApiClient,
    private readonly report: ReloadReport & WatchReport,
  ) {
    this.mirror = new Mirror({ resource: 'configmaps', idOf: () => NAME, set: this.apply, report });
    const source = {
      path: pathOf('/api/v1', 'configmaps', NAMESPACE),
      query: { fieldSelector: `metadata.name=${NAME}` },
      decode: ({ data }: { data?: Maybe<Data> }) => data ?? {},
    };
    this.reflector = new Reflector(api, source, this.mirror);
  }

  get unreadiness(): string | undefined {
    if (this.trust) return undefined;
    const { failure, hasSettled } = this.mirror;
    const cause = this.problem ?? failure?.cause ?? (hasSettled ? 'it does not exist' : 'it is still being loaded');
    return `APISERVICE_PORT needs the ConfigMap ${NAMESPACE}/${NAME}: ${cause}`;
  }

  refusalOf(chain: readonly X509Certificate[]): string | undefined {
    const { trust } = this;
    if (!trust) return this.unreadiness;
    const problem = verifyClient(chain, trust.cas);
    if (problem) return `only the API server is admitted: ${problem}`;
    const name = (chain[0] && extensionsOf(chain[0]).commonName) ?? '';
    if (trust.names.length === 0 || trust.names.includes(name)) return undefined;
    return `only the API server is admitted, and ${quote(name)} is not among its allowed names`;
  }

  /** The user that the API server has authenticated. Node reads a header's bytes as Latin-1. */
  userIn(headers: Exchange['headers']): string | undefined {
    const user = this.trust?.userHeaders.map((name) => headers[name]).find(Boolean);
    return user && Buffer.from(user.toString(), 'latin1').toString();
  }

  close(): void {
    this.reflector.stop();
  }

  private readonly apply = (_id: string, data: Data | undefined): void => {
    if (!data) return;
    try {
      this.trust = trustIn(data);
    } catch (error) {
      this.report.reloadFailed(NAME, (this.problem = messageOf(error)));
      return;
    }
    this.onChange();
  };
}
