import { TLS_MISTAKES } from '../../protocol/tls-mistakes.js';

/** By words in the client's message, the first that apply. */
const HINTS: readonly (readonly [words: string, hint: string])[] = [
  [
    'ECONNREFUSED',
    'nothing listens there. For a cluster, pass --context NAME. Otherwise check --address, or start "usher dev"',
  ],
  ['client certificate expired', 'the client certificate has expired. Issue a new one'],
  ['client certificate is not valid', 'the client certificate is not valid yet. Check both clocks'],
  [TLS_MISTAKES.otherNames, 'that name is not on the certificate. Pass --server-name'],
  [TLS_MISTAKES.unknownCa, "the server's CA is missing. Pass it with --ca or --tls-dir"],
  [TLS_MISTAKES.serverLacksTls, 'the server runs with DISABLE_TLS. Pass --plaintext'],
  [TLS_MISTAKES.serverUsesTls, '--plaintext is set. Leave it out'],
  [
    TLS_MISTAKES.noCertificate,
    'no certificate was given. Pass --cert and --key, or a --tls-dir that holds tls.crt and tls.key',
  ],
  ...['cannot resolve', 'no answer within', 'EHOSTUNREACH', 'ENETUNREACH', 'ETIMEDOUT'].map(
    (words) => [words, 'the address is wrong, or a firewall is in the way'] as const,
  ),
];

/** What to do on the command line about a connection that could not be made. */
export const causeOfNoConnection = (message: string): string | undefined =>
  HINTS.find(([words]) => message.includes(words))?.[1];
