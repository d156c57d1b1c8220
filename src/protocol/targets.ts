import { lookup, Resolver } from 'node:dns/promises';
import { isIP, isIPv6 } from 'node:net';
import { invalid } from './errors.js';

const DEFAULT_PORT = 443;
const DNS_TIMEOUT_MS = 2000;

export interface Target {
  readonly host: string;
  readonly port: number;
}

export const formatTarget = ({ host, port }: Target): string => `${isIPv6(host) ? `[${host}]` : host}:${port}`;

/** Reads host, host:port, [ipv6]:port or a bare IPv6 address. gRPC's dns:/// prefix is allowed. */
export function parseTarget(address: string, defaultPort = DEFAULT_PORT): Target {
  if (typeof address !== 'string') throw invalid('address', 'is required, as host:port');
  if (isIPv6(address)) return { host: address, port: defaultPort };
  const [, ipv6, name, digits] = /^(?:dns:\/\/\/)?(?:\[([^\]]+)\]|([\w.-]+))(?::(\d{1,5}))?$/.exec(address) ?? [];
  const host = ipv6 !== undefined && isIPv6(ipv6) ? ipv6 : name;
  const port = Number(digits ?? defaultPort);
  // The system's resolver would take a bare number for an IP address.
  if (!host || /^\d+$/.test(host) || port < 1 || port > 65535)
    throw invalid('address', `${JSON.stringify(address)} is not host:port`);
  return { host, port };
}

/** Returns a function that gives a host's IP addresses. */
export function resolverFor(dnsServers: readonly string[] | undefined): (host: string) => Promise<string[]> {
  const resolver = dnsServers && new Resolver({ timeout: DNS_TIMEOUT_MS, tries: 1 });
  resolver?.setServers(dnsServers ?? []);
  return async (host) => {
    if (isIP(host)) return [host];
    // The system's resolver knows search domains and /etc/hosts.
    if (!resolver) return (await lookup(host, { all: true })).map(({ address }) => address);
    const answers = await Promise.allSettled([resolver.resolve4(host), resolver.resolve6(host)]);
    const ips = answers.flatMap((answer) => (answer.status === 'fulfilled' ? answer.value : []));
    if (ips.length === 0 && answers[0].status === 'rejected') throw answers[0].reason;
    return ips;
  };
}
