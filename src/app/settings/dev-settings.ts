import { API_SETTINGS } from './server-settings.js';
import { integer, ipAddress, logLevel, type SettingsOf } from './settings.js';

export const fixedPort = integer(1, 65535, 'port');

export const DEV_SETTINGS = {
  ...API_SETTINGS,
  BIND_ADDRESS: { kind: ipAddress, default: '127.0.0.1', help: 'the address to listen on' },
  METRICS_PORT: { ...API_SETTINGS.METRICS_PORT, default: '0', help: 'port of /metrics, /live and /ready; 0 for any' },
  QUIET_TIME: { ...API_SETTINGS.QUIET_TIME, default: '0s' },
  LOG_LEVEL: { kind: logLevel, help: 'print the JSON log at this level, in place of readable lines' },
  AGONES_SDK_GRPC_PORT: { kind: fixedPort, help: "where --attach serves the SDK (default: the manifest's, or 9357)" },
  AGONES_SDK_HTTP_PORT: { kind: fixedPort, help: "the same, for REST (default: the manifest's, or 9358)" },
};

export type DevSettings = SettingsOf<typeof DEV_SETTINGS>;

export interface DevFlags {
  readonly fleet?: string[] | undefined;
  readonly servers?: number;
  readonly run?: string;
  readonly attach?: number | true;
  readonly maxGames: number;
  readonly refill?: number;
  readonly matchLength?: number;
  readonly port?: number;
  readonly certsDir?: string;
  readonly json?: boolean;
}
