// A game with no dependencies, on the SDK's REST routes. It answers a connection with its pid, and obeys what it is sent.
import fs from 'node:fs';
import net from 'node:net';

const { AGONES_SDK_HTTP_PORT, PORT, SAVE } = process.env;
const sdk = (route) => fetch(`http://127.0.0.1:${AGONES_SDK_HTTP_PORT}/${route}`, { method: 'POST', body: '{}' });
const pinger = setInterval(() => sdk('health').catch(() => {}), 200);
const ORDERS = {
  crash: () => process.exit(3),
  hang: () => clearInterval(pinger),
  shutdown: () => sdk('shutdown'),
  ready: () => sdk('ready'),
};

if (process.argv.includes('stubborn')) process.on('SIGTERM', () => {});
// With SAVE, it takes half a second after SIGTERM to write that file.
if (SAVE) process.on('SIGTERM', () => setTimeout(() => (fs.writeFileSync(SAVE, 'saved'), process.exit(0)), 500));
const server = net.createServer((socket) => socket.on('data', (order) => ORDERS[order]()).end(`${process.pid}`));
server.listen(Number(PORT), '127.0.0.1', async () => {
  console.log(`pid ${process.pid}`);
  console.error(`named port ${process.env.PORT_GAME}`);
  await sdk('ready');
});
