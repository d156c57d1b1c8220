import type { ErrorCode } from '../../protocol/errors.js';

export interface StatusCodes {
  readonly grpc: number;
  readonly http: number;
}

const CODES: Record<Exclude<ErrorCode, 'NO_CAPACITY'>, StatusCodes> = {
  CANCELLED: { grpc: 1, http: 499 },
  INVALID_ARGUMENT: { grpc: 3, http: 400 },
  DEADLINE_EXCEEDED: { grpc: 4, http: 504 },
  NOT_FOUND: { grpc: 5, http: 404 },
  ALREADY_EXISTS: { grpc: 6, http: 409 },
  PERMISSION_DENIED: { grpc: 7, http: 403 },
  RESOURCE_EXHAUSTED: { grpc: 8, http: 429 },
  FAILED_PRECONDITION: { grpc: 9, http: 400 },
  ABORTED: { grpc: 10, http: 409 },
  OUT_OF_RANGE: { grpc: 11, http: 400 },
  UNIMPLEMENTED: { grpc: 12, http: 501 },
  INTERNAL: { grpc: 13, http: 500 },
  UNAVAILABLE: { grpc: 14, http: 503 },
  DATA_LOSS: { grpc: 15, http: 500 },
  UNAUTHENTICATED: { grpc: 16, http: 401 },
  UNKNOWN: { grpc: 2, http: 500 },
};

/** The gRPC code that Agones pairs with an HTTP_UNALLOCATED_STATUS_CODE. */
function grpcCodeFor(http: number): number {
  if (http === 200) return 0;
  if (http === 422) return CODES.INVALID_ARGUMENT.grpc;
  return (Object.values(CODES).find((codes) => codes.http === http) ?? CODES.RESOURCE_EXHAUSTED).grpc;
}

export const codesFor = (code: ErrorCode, unallocatedStatus = 429): StatusCodes =>
  code === 'NO_CAPACITY' ? { grpc: grpcCodeFor(unallocatedStatus), http: unallocatedStatus } : CODES[code];

export const isErrorCode = (code: string): code is ErrorCode => code === 'NO_CAPACITY' || Object.hasOwn(CODES, code);
