import { STATUS_CODES, type IncomingMessage } from 'node:http';
import type { Socket } from 'node:net';

export const isWatchPath = (url = ''): boolean => url.split('?')[0] === '/watch/gameserver';

/** Completes an upgrade to a WebSocket that only sends. Resolves to a function that sends one text message. */
export async function acceptWebSocket(
  request: IncomingMessage,
  socket: Socket,
  head: Buffer,
): Promise<(text: string) => Promise<void>> {
  // Loaded on first use, because few games use it and every relay would pay for it.
  const { WebSocketServer } = await import('ws');
  return new Promise((resolve) => {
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
