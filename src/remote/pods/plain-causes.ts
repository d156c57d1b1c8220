/** Why a connection failed. gRPC's words for the two commonest mistakes say little. */
export function plainly(cause: string, certificate: string): string {
  if (/wrong version number|packet length too long/.test(cause)) return 'it does not speak TLS';
  const hungUp = /Failed to connect|Connection dropped|ECONNRESET|EPIPE|alert/.test(cause);
  return hungUp ? `it hung up, perhaps because it does not trust ${certificate} (${cause})` : cause;
}
