import { readFileSync } from 'node:fs';
import type { RequestOptions } from 'node:https';
import path from 'node:path';
import type { KubeConfig } from '@kubernetes/client-node';
import type { Connection, Credentials } from './credentials.js';
import { ExecPlugin } from './exec-plugin.js';
import { impersonationHeaders } from './impersonation.js';
import { readFileSetting, unusable, type Entry, type Kubeconfig } from './kubeconfig.js';
import { PluginCache } from './plugin-cache.js';

const EXEC_EXTENSION = 'client.authentication.k8s.io/exec';
const NEEDS_TLS = /^(?:certificate-authority|insecure-|tls-|client-|token|username|exec|auth-provider)/;

/** What a user gets from a plugin or a provider. */
type Login = () => Promise<Credentials>;

const bearing = (token: string): Credentials['headers'] => (token ? { authorization: `Bearer ${token}` } : {});

function serverOf({ cluster, user }: Kubeconfig): URL {
  const server = cluster.fields.get('server').string();
  if (/^https?:\/\//i.test(server)) return new URL(server);
  if (server.includes('://')) throw cluster.fields.get('server').invalid('must begin with https:// or http://');
  const settings = [cluster, user].flatMap(({ fields }) => [...fields.map(({ value }) => value)]);
  return new URL(`${settings.some(([name, value]) => value && NEEDS_TLS.test(name)) ? 'https' : 'http'}://${server}`);
}

function proxyOf({ fields }: Entry): URL | undefined {
  const setting = fields.get('proxy-url');
  if (!setting.string()) return undefined;
  if (/^https?:\/\//i.test(setting.string())) return new URL(setting.string());
  throw setting.invalid('is not supported unless it begins with http:// or https://');
}

/** As in kubectl, a `tokenFile` wins over a `token` while it can be read. */
function tokenOf({ fields, dir }: Entry): string {
  const [token, file] = [fields.get('token').string(), fields.get('tokenFile').string()];
  try {
    return (file && readFileSync(path.resolve(dir, file), 'utf8').trim()) || token;
  } catch (error) {
    if (token) return token;
    throw error;
  }
}

/** What the kubeconfig and its files hold, which is read each time because it rotates. */
function stored({ cluster, user }: Kubeconfig): Credentials {
  const token = tokenOf(user);
  const login = `${user.fields.get('username').string()}:${user.fields.get('password').string()}`;
  if (token && login !== ':') throw user.fields.invalid('has both a token and a username or password');
  const cert = readFileSetting(user, 'client-certificate');
  const key = cert && readFileSetting(user, 'client-key');
  if (cert && !key) throw user.fields.invalid('has a client-certificate but no client-key');
  return {
    headers: login.startsWith(':')
      ? bearing(token)
      : { authorization: `Basic ${Buffer.from(login).toString('base64')}` },
    tls: {
      ca: readFileSetting(cluster, 'certificate-authority'),
      cert,
      key,
      servername: cluster.fields.get('tls-server-name').string(),
      rejectUnauthorized: !cluster.fields.get('insecure-skip-tls-verify').boolean(),
    },
  };
}

/** The cluster as a plugin with `provideClusterInfo` is told of it. */
function describeCluster(cluster: Entry): object {
  const { fields } = cluster;
  const copied = ['server', 'tls-server-name', 'insecure-skip-tls-verify', 'proxy-url', 'disable-compression'];
  const ca = readFileSetting(cluster, 'certificate-authority');
  const extensions = fields.get('extensions').list();
  return {
    ...Object.fromEntries(copied.map((name) => [name, fields.get(name).value] as const).filter(([, value]) => value)),
    'certificate-authority-data': ca && Buffer.from(ca).toString('base64'),
    config: extensions.find((each) => each.get('name').value === EXEC_EXTENSION)?.get('extension').value ?? null,
  };
}

function pluginLogin({ cluster, user }: Kubeconfig): Login {
  const cache = new PluginCache(new ExecPlugin({ ...user, fields: user.fields.get('exec') }, describeCluster(cluster)));
  return async () => {
    const issued = await cache.get();
    const { token, cert, key, expiresAt } = issued;
    return {
      headers: bearing(token),
      tls: cert ? { cert, key } : {},
      expiresAt,
      refused: cache.refused.bind(cache, issued),
    };
  };
}

/** The library knows the providers that came before plugins, such as `oidc`. It costs 68 MiB, so only they load it. */
function providerLogin(authProvider: unknown): Login {
  let config: KubeConfig | undefined;
  return async () => {
    if (!config) {
      const library = await import('@kubernetes/client-node').catch((error: unknown) => {
        throw new Error('auth-provider needs a library that the images leave out. Use exec, or a token', {
          cause: error,
        });
      });
      config = new library.KubeConfig();
      const [name, user] = ['provider', 'provider'];
      config.loadFromOptions({
        clusters: [],
        users: [{ name, authProvider }],
        contexts: [{ name, user }],
        currentContext: name,
      });
    }
    const options: RequestOptions = {};
    await config.applyToHTTPSOptions(options);
    return { headers: options.headers as Credentials['headers'], tls: {} };
  };
}

/** As in kubectl, a plugin is not run for a user who has credentials without it. */
function loginOf(config: Kubeconfig): Login | undefined {
  const { headers, tls } = stored(config);
  const provider = config.user.fields.get('auth-provider');
  if (headers.authorization) return undefined;
  if (!provider.isAbsent) return providerLogin(provider.value);
  return tls.cert || config.user.fields.get('exec').isAbsent ? undefined : pluginLogin(config);
}

/** Throws at once, and names the file, for a fault that can be seen without running a plugin. */
export function fromKubeconfig(config: Kubeconfig): Connection {
  try {
    const server = serverOf(config);
    const impersonation = impersonationHeaders(config.user.fields);
    const isSecure = server.protocol === 'https:';
    const login = isSecure ? loginOf(config) : undefined;
    return {
      server,
      proxy: proxyOf(config.cluster),
      authority: () => readFileSetting(config.cluster, 'certificate-authority') ?? '',
      async credentials() {
        // kubectl sends no secret over plain HTTP.
        if (!isSecure) return { headers: impersonation, tls: {} };
        const [{ headers, tls }, issued] = [stored(config), await login?.()];
        return {
          ...issued,
          headers: { ...impersonation, ...headers, ...issued?.headers },
          tls: { ...tls, ...issued?.tls },
        };
      },
    };
  } catch (error) {
    throw unusable(config.files, error);
  }
}
