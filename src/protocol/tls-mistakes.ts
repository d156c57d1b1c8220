/** Why a client cannot connect. Each stays until somebody changes a file or a setting. */
export const TLS_MISTAKES = {
  serverUsesTls: 'the server uses TLS, and this client does not',
  serverLacksTls: 'the server does not use TLS, and this client does',
  otherNames: "the server's certificate is for other names. Dial one of them, or set the server name",
  serverExpired: "the server's certificate has expired",
  serverNotYetValid: "the server's certificate is not valid yet. Check both clocks",
  unknownCa: "the server's certificate is not from a CA that this client trusts",
  noCertificate: 'the server demands a client certificate. If this client has a token, the client policy has none',
  refusedCertificate:
    "the server refused the client certificate: it is not from a CA in CLIENT_CA_DIR, or not meant for clients. The server's log says why",
};
