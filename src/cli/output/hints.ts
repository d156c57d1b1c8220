const HINTS: readonly (readonly [RegExp, string])[] = [
  [/ECONNREFUSED/, 'nothing listens there. Check --address, or start "usher dev"'],
  [/client certificate expired/, 'the client certificate has expired. Issue a new one'],
  [/client certificate is not valid/, 'the client certificate is not valid yet. Check both clocks'],
  [
    /altnames|does not match certificate/i,
    "the server's certificate is for other names. Dial one of them, or pass --server-name",
  ],
  [/certificate has expired/, "the server's certificate has expired"],
  [/certificate is not yet valid/, "the server's certificate is not valid yet. Check both clocks"],
  [
    /self[- ]signed|unable to (?:verify|get)|certificate signature failure/,
    "the server's certificate is not from a CA that this client trusts. Pass that CA with --ca or --tls-dir",
  ],
  [/wrong version number|packet length too long/, 'the server does not use TLS. Pass --plaintext'],
  [
    /cannot resolve|no answer within|EHOSTUNREACH|ENETUNREACH|ETIMEDOUT/,
    'the address is wrong, or a firewall is in the way',
  ],
];

/** A guess at why no connection could be made, from the transport's own words. */
export function causeOfNoConnection(
  message: string,
  client: { usesTls: boolean; hasCertificate: boolean },
): string | undefined {
  const hint = HINTS.find(([pattern]) => pattern.test(message))?.[1];
  if (hint !== undefined || message.endsWith('not ready')) return hint;
  if (!client.usesTls) return 'the server uses TLS. Leave out --plaintext';
  if (message.includes('before secure TLS connection')) return 'the server does not use TLS. Pass --plaintext';
  // What is left is a server that hung up straight after the handshake.
  return client.hasCertificate
    ? "the server refused the client certificate: it is not from a CA in CLIENT_CA_DIR, or not meant for clients. The server's log says why"
    : 'the server demands a client certificate. Pass --cert and --key, or a --tls-dir that holds tls.crt and tls.key';
}
