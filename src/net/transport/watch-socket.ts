import { IncomingMessage, STATUS_CODES } from 'node:http';
import type { Socket } from 'node:net';

export const isWatchPath = (url = ''): boolean => url.split('?')[0] === '/watch/gameserver';

/**
 * A server with an "upgrade" listener hands it every request whose `upgrade` is set. Java offers h2c on ordinary
 * calls, and those must be served as they are. Node 20 has no `shouldUpgradeCallback`.
 */
export class WebSocketOnlyRequest extends IncomingMessage {
  declare private offersUpgrade: boolean;

  get upgrade(): boolean {
    return this.offersUpgrade && (this.method === 'CONNECT' || this.headers.upgrade?.toLowerCase() === 'websocket');
  }

  set upgrade(isOffered: boolean) {
    this.offersUpgrade = isOffered;
  }
}

/** `ws` refuses an empty or malformed list of subprotocols, which Agones accepts. It would choose the first anyway. */
function keepFirstProtocol({ headers }: IncomingMessage): void {
  const offered = headers['sec-websocket-protocol']?.split(',').map((name) => name.trim());
  headers['sec-websocket-protocol'] = offered?.find((name) => /^[\w!#$%&'*+.^`|~-]+$/.test(name));
}

/**
 * Completes an upgrade to a WebSocket that only sends. Resolves to a function that sends one text message, or to
 * undefined if the handshake was refused or the caller has left.
 */
export async function acceptWebSocket(
  request: IncomingMessage,
  socket: Socket,
  head: Buffer,
): Promise<((text: string) => Promise<void>) | undefined> {
  // Loaded on first use, because few games use it and every relay would pay for it.
  const { WebSocketServer } = await import('ws');
  if (socket.destroyed) return undefined;
  keepFirstProtocol(request);
  return new Promise((resolve) => {
    socket.once('close', resolve.bind(null, undefined));
    new WebSocketServer({ noServer: true, clientTracking: false, maxPayload: 4096 }).handleUpgrade(
      request,
      socket,
      head,
      (webSocket) => {
        webSocket.on('error', () => undefined);
        resolve(
          (text) =>
            new Promise((sent) => {
              webSocket.send(text, () => {
                sent();
              });
            }),
        );
      },
    );
  });
}

export function refuseUpgrade(socket: Socket, status: number, json: string): void {
  const head = `HTTP/1.1 ${status} ${STATUS_CODES[status] ?? ''}\r\ncontent-type: application/json\r\nconnection: close`;
  socket.end(`${head}\r\n\r\n${json}`, () => socket.destroy());
}
