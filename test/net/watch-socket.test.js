import { once } from 'node:events';
import http from 'node:http';
import { expect, it, onTestFinished } from 'vitest';
import { acceptWebSocket } from '../../dist/net/transport/watch-socket.js';

it.each([
  ['', undefined],
  [' , ', undefined],
  ['not a token', undefined],
  ['ws,', 'ws'],
  ['ws, ws', 'ws'],
  ['Bearer, a/b==', 'Bearer'],
])('a watch is accepted with Sec-WebSocket-Protocol "%s", as Agones accepts it', async (offered, chosen) => {
  const server = http.createServer().on('upgrade', acceptWebSocket);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close());
  const headers = {
    connection: 'upgrade',
    upgrade: 'websocket',
    'sec-websocket-version': 13,
    'sec-websocket-key': Buffer.alloc(16).toString('base64'),
    'sec-websocket-protocol': offered,
  };
  const request = http.get({ host: '127.0.0.1', port: server.address().port, headers });
  const [response] = await Promise.race([once(request, 'upgrade'), once(request, 'response')]);
  response.socket.destroy();
  expect([response.statusCode, response.headers['sec-websocket-protocol']]).toEqual([101, chosen]);
});
