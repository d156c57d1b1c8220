import { isIP } from 'node:net';
import { quote } from '../../protocol/errors.js';
import { parseBoolean } from '../../base/parsing/boolean.js';
import { DURATION_HINT, parseDuration } from '../../base/parsing/duration.js';
import { isNamespace, isSubdomain, keyProblem } from '../../model/labels.js';
import { CLUSTER_NAME_HINT, isClusterName } from '../../protocol/call-options.js';
import { isRegionName, REGION_HINT } from '../../protocol/pings.js';
import { parseTarget } from '../../protocol/targets.js';

/** How a setting's text is read. */
export interface Kind<T> {
  readonly placeholder: string;
  readonly hint: string;
  parse(text: string): T | undefined;
}

export interface Setting<T> {
  readonly kind: Kind<T>;
  readonly help: string;
  readonly default?: string;
  /** Without it there is no limit, so a blank value, as from a variable that was not set, is an error. */
  readonly isLimit?: boolean;
}

/** Keyed by environment variable. */
export type SettingsTable = Record<string, Setting<unknown>>;

export type SettingsOf<Table extends SettingsTable> = {
  readonly [Name in keyof Table]: Table[Name] extends Setting<infer T>
    ? Table[Name] extends { default: string }
      ? T
      : T | undefined
    : never;
};

export const text = (placeholder: string): Kind<string> => ({ placeholder, hint: 'text', parse: (value) => value });

export const integer = (min: number, max: number, placeholder = 'number'): Kind<number> => ({
  placeholder,
  hint: `a whole number from ${min} to ${max}`,
  parse: (value) => (/^-?\d+$/.test(value) && Number(value) >= min && Number(value) <= max ? Number(value) : undefined),
});

export const oneOf = <const T extends string>(...choices: T[]): Kind<T> => ({
  placeholder: choices.join('|'),
  hint: choices.join(' or '),
  parse: (value) => choices.find((choice) => choice === value.toLowerCase()),
});

export const port = integer(-1, 65535, 'port');
export const boolean: Kind<boolean> = { placeholder: 'true|false', hint: 'true or false', parse: parseBoolean };
export const duration: Kind<number> = { placeholder: 'duration', hint: DURATION_HINT, parse: parseDuration };

export const positiveDuration: Kind<number> = {
  ...duration,
  hint: `${DURATION_HINT}, above 0`,
  parse: (value) => ((parseDuration(value) ?? 0) > 0 ? parseDuration(value) : undefined),
};

/** 0 turns a limit off. */
export const limit: Kind<number> = {
  ...duration,
  parse: (value) => (parseDuration(value) === 0 ? Infinity : parseDuration(value)),
};

export const ipAddress: Kind<string> = {
  placeholder: 'ip',
  hint: 'an IP address',
  parse: (value) => (isIP(value) ? value : undefined),
};

export const hostName: Kind<string> = {
  placeholder: 'name',
  hint: 'a DNS name or an IP address',
  parse: (value) => (isIP(value) || isSubdomain(value.replace(/\.$/, '')) ? value : undefined),
};

export const clusterName: Kind<string> = {
  placeholder: 'name',
  hint: CLUSTER_NAME_HINT,
  parse: (value) => (isClusterName(value) ? value : undefined),
};

const listOf = (placeholder: string, what: string, isValid: (item: string) => boolean): Kind<string[]> => ({
  placeholder,
  hint: `${what} with commas between them`,
  parse(value) {
    const items = value
      .split(',')
      .map((item) => item.trim())
      .filter(Boolean);
    return items.length > 0 && items.every(isValid) ? [...new Set(items)] : undefined;
  },
});

export const namespaces = listOf('a,b', 'namespace names', isNamespace);

export const taintKeys = listOf('a,b', 'taint keys', (item) => keyProblem(item) === undefined);

export const certificateFiles = listOf('a.crt,b.crt', 'names of *.crt or *.pem files', (item) =>
  /^[^/\\]+\.(?:crt|pem)$/.test(item),
);

function isAddress(item: string): boolean {
  try {
    return Boolean(parseTarget(item));
  } catch {
    return false;
  }
}

export const addresses = listOf('host:port', 'names or IP addresses, each with or without a port,', isAddress);

export const isCertificateName = (name: string): boolean => isIP(name) > 0 || isSubdomain(name.replace(/^\*\./, ''));

export const certificateNames = listOf('a,b', 'DNS names and IP addresses', isCertificateName);

export const dnsServers = listOf('ip:port', 'IP addresses, each with or without a port,', (item) =>
  [item, item.replace(/^\[?(.*?)\]?:\d{1,5}$/, '$1')].some(isIP),
);

const LEVELS = ['trace', 'debug', 'info', 'warn', 'error', 'fatal'] as const;
export const logLevel: Kind<(typeof LEVELS)[number]> = {
  ...oneOf(...LEVELS),
  placeholder: 'level',
  parse: (value) => oneOf(...LEVELS).parse(value.replace(/^warning$/i, 'warn').replace(/^panic$/i, 'fatal')),
};

export const flagOf = (name: string): string => `--${name.toLowerCase().replaceAll('_', '-')}`;

/** Takes each setting from its flag, else its variable, else its default. */
export function readSettings<Table extends SettingsTable>(
  table: Table,
  flagFor: (name: string) => string | undefined,
  environment = process.env,
): SettingsOf<Table> {
  const values = Object.entries(table).map(([name, setting]) => {
    if (setting.isLimit && (flagFor(name) ?? environment[name])?.trim() === '')
      throw new Error(`${name} (${flagOf(name)}) is blank. To have no limit, leave it out`);
    const given = [flagFor(name), environment[name], setting.default].map((each) => each?.trim()).find(Boolean);
    const value = given === undefined ? undefined : setting.kind.parse(given);
    if (given !== undefined && value === undefined) {
      throw new Error(`${name} (${flagOf(name)}) must be ${setting.kind.hint}, not ${quote(given)}`);
    }
    return [name, value];
  });
  return Object.fromEntries(values) as SettingsOf<Table>;
}

export const clusterNames: Kind<string[]> = {
  placeholder: 'a,b',
  hint: 'cluster names with commas between them',
  parse(value) {
    const names = value.split(',').map((name) => name.trim());
    return names.every(isClusterName) ? names : undefined;
  },
};

export const regionName: Kind<string> = {
  placeholder: 'name',
  hint: REGION_HINT,
  parse: (value) => (isRegionName(value) ? value : undefined),
};
