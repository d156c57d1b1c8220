// grpc-js says little of why a connection failed, so one more handshake finds out.
import { isIP } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import tls, { type SecureContext } from 'node:tls';
import { TLS_MISTAKES } from '../../protocol/tls-mistakes.js';
import type { Route } from './channel.js';

const PROBE_MS = 2000;
/** A server that dies hangs up too, but then refuses connections. */
const HANG_UPS_THAT_TELL = 3;
const PAUSE_MS = 100;

const BY_CODE: Readonly<Record<string, string>> = {
  ERR_SSL_WRONG_VERSION_NUMBER: TLS_MISTAKES.serverLacksTls,
  ERR_SSL_PACKET_LENGTH_TOO_LONG: TLS_MISTAKES.serverLacksTls,
  CERT_HAS_EXPIRED: TLS_MISTAKES.serverExpired,
  CERT_NOT_YET_VALID: TLS_MISTAKES.serverNotYetValid,
};

function mistakeOfServer(socket: tls.TLSSocket, serverName: string): string | undefined {
  if (!socket.authorized) return BY_CODE[String(socket.authorizationError)] ?? TLS_MISTAKES.unknownCa;
  const mismatch = tls.checkServerIdentity(serverName, socket.getPeerCertificate());
  return mismatch && `${TLS_MISTAKES.otherNames}. It has ${socket.getPeerCertificate().subjectaltname ?? 'none'}`;
}

/** Such a mistake is only inferred from a connection that ended. */
export const isHangUp = (mistake: string | undefined): boolean =>
  mistake === TLS_MISTAKES.refusedCertificate || mistake === TLS_MISTAKES.noCertificate;

/** Undefined if handshakes show no mistake. It sends no call, whoever answers. */
export async function probeTls(route: Route, context: SecureContext | undefined, signal: AbortSignal) {
  for (let count = 1; ; count++) {
    const mistake = await shakeHands(route, context, signal);
    if (!isHangUp(mistake) || count === HANG_UPS_THAT_TELL) return mistake;
    await sleep(PAUSE_MS);
    if (signal.aborted) return undefined;
  }
}

function shakeHands({ ip, target, serverName }: Route, secureContext: SecureContext | undefined, signal: AbortSignal) {
  return new Promise<string | undefined>((resolve) => {
    const socket = tls.connect({
      host: ip,
      port: target.port,
      ...(secureContext && { secureContext }),
      ...(!isIP(serverName) && { servername: serverName }),
      ALPNProtocols: ['h2'],
      rejectUnauthorized: false,
      checkServerIdentity: () => undefined,
    });
    let ifHungUp: string | undefined;
    const end = (mistake?: string) => {
      resolve(mistake);
      signal.removeEventListener('abort', giveUp);
      socket.destroy();
    };
    const giveUp = () => {
      end();
    };
    signal.addEventListener('abort', giveUp);
    socket.setTimeout(PROBE_MS, giveUp).on('data', giveUp);
    socket.on('secureConnect', () => {
      const mistake = secureContext ? mistakeOfServer(socket, serverName) : TLS_MISTAKES.serverUsesTls;
      if (mistake) end(mistake);
      // Under TLS 1.3, the server judges the client's certificate after this. If it is content, it sends its settings.
      else ifHungUp = socket.getX509Certificate() ? TLS_MISTAKES.refusedCertificate : TLS_MISTAKES.noCertificate;
    });
    socket.on('error', ({ code = '' }: NodeJS.ErrnoException) => {
      end(ifHungUp ?? (secureContext && BY_CODE[code]));
    });
    socket.on('close', () => {
      end(ifHungUp);
    });
  });
}
