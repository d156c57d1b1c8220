import type { KnownToken } from '../net/tls/tokens.js';
import type { BearerRules } from '../net/transport/bearers.js';
import { ROUTES } from '../protocol/calls.js';
import type { CallRecords } from './call-records.js';
import { ALLOCATE_PATH, HEALTH_PATHS } from './grpc.js';

/** What the API's ports ask of callers without a certificate. */
export const bearerRules = (tokens: () => readonly KnownToken[] | undefined, record: CallRecords): BearerRules => ({
  tokens,
  openPaths: HEALTH_PATHS,
  refused(api, address, path, error) {
    record.unauthenticated(api, address, path === ALLOCATE_PATH || path === ROUTES.Allocate[1], error);
  },
});
