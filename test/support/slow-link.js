import { once } from 'node:events';
import net from 'node:net';
import tls from 'node:tls';

const REQUEST = /^[A-Z]+ \//;
/** Watches and lists, also those of one name. A GET goes to etcd. */
const FROM_CACHE = /^GET \S*\/gameservers[? ]/;

/** Passes on what `from` sends, in order, each piece `delayMs()` later. */
function relay(from, to, delayMs) {
  let dueAt = 0;
  const backlog = [];
  const flush = () => {
    while (backlog[0]?.dueAt <= performance.now() + 0.5) backlog.shift().deliver();
    if (backlog.length > 0) setTimeout(flush, backlog[0].dueAt - performance.now());
  };
  const later = (ms, deliver) => {
    dueAt = Math.max(dueAt, performance.now() + ms);
    if (backlog.push({ dueAt, deliver }) === 1) flush();
  };
  from.on('data', (chunk) => later(delayMs(chunk), () => to.write(chunk)));
  from.on('error', () => {}).on('close', () => later(0, () => to.destroySoon()));
}

/** An API server that is `roundTripMs` away, and whose cache shows each GameServer `lagMs` late. It speaks HTTP/1.1. */
export async function slowLink({ port, pki }, { roundTripMs = 0, lagMs = 0 }) {
  const sockets = new Set();
  const server = tls.createServer({ ...pki.server, ALPNProtocols: ['http/1.1'], noDelay: true }, (near) => {
    const far = tls.connect({ host: '127.0.0.1', port, ca: pki.ca.cert }).setNoDelay();
    let isFromCache = false;
    for (const socket of [near, far]) sockets.add(socket.on('close', () => sockets.delete(socket)));
    relay(near, far, (chunk) => {
      const head = chunk.toString('latin1', 0, 500);
      if (REQUEST.test(head)) isFromCache = FROM_CACHE.test(head);
      return roundTripMs / 2;
    });
    relay(far, near, () => roundTripMs / 2 + (isFromCache ? lagMs : 0));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    port: server.address().port,
    stop() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}

/** A TCP port that is `roundTripMs` away. */
export async function distantPort(port, roundTripMs) {
  const server = net.createServer({ noDelay: true }, (near) => {
    const far = net.connect({ host: '127.0.0.1', port, noDelay: true });
    relay(near, far, () => roundTripMs / 2);
    relay(far, near, () => roundTripMs / 2);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return { port: server.address().port, stop: () => server.close() };
}
