// Stand-ins for the network, all on loopback.
import dgram from 'node:dgram';
import { once } from 'node:events';
import net from 'node:net';
import tls from 'node:tls';
import dnsPacket from 'dns-packet';
import { onTestFinished } from 'vitest';
import { createPki } from './pki.js';

async function listen(onSocket) {
  const sockets = new Set();
  const server = net.createServer({ noDelay: true }, (socket) => {
    sockets.add(socket.on('error', () => {}));
    onSocket(socket);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const close = () => {
    server.close();
    for (const socket of sockets) socket.destroy();
  };
  onTestFinished(close);
  return { port: server.address().port, close };
}

/** A port that accepts connections and never says anything. */
export const silentPort = async () => (await listen(() => {})).port;

/** A port that resets each connection as soon as it is open. */
export const resettingPort = async () => (await listen((socket) => socket.resetAndDestroy())).port;

/** A TCP hop to `port` whose connections can be cut or held up. */
export async function faultyLink(port, host = '127.0.0.1') {
  const links = new Set();
  let held = [];
  const flow = (link) => {
    for (const [direction, from, to] of [
      ['requests', link.near, link.far],
      ['replies', link.far, link.near],
    ]) {
      from.unpipe(to);
      if (!held.includes(direction) && !link.isSilent) from.pipe(to);
    }
  };
  const hold = (...directions) => ((held = directions), links.forEach(flow));
  const state = { connections: 0, replyChunks: 0 };
  const own = await listen((near) => {
    const link = { near, far: net.connect({ port, host, noDelay: true }).on('error', () => {}) };
    links.add(link);
    state.connections++;
    link.far.on('data', () => state.replyChunks++);
    for (const end of [near, link.far]) end.on('close', () => (links.delete(link), near.destroy(), link.far.destroy()));
    flow(link);
  });
  return Object.assign(state, own, {
    cut: () => links.forEach(({ near }) => near.resetAndDestroy()),
    stall: () => hold('requests', 'replies'),
    holdReplies: () => hold('replies'),
    resume: () => hold(),
    /** Open connections go quiet for good; new ones work. */
    silence: () => links.forEach((link) => flow(Object.assign(link, { isSilent: true }))),
  });
}

/** Ends TLS before a plaintext `port`, as a load balancer's TLS listener does. */
export async function tlsFront(port) {
  const { ca, server } = createPki();
  const front = tls.createServer({ cert: server.cert, key: server.key, ALPNProtocols: ['h2'] }, (near) => {
    const far = net.connect(port, '127.0.0.1');
    for (const end of [near, far]) end.on('error', () => {}).on('close', () => (near.destroy(), far.destroy()));
    near.pipe(far).pipe(near);
  });
  return { ...(await listen((socket) => front.emit('connection', socket))), ca: ca.cert };
}

/** A DNS server for one name. Change `ips` to change its answers. */
export async function startDns(name, ips) {
  const socket = dgram.createSocket('udp4');
  const dns = { ips };
  socket.on('message', (message, { port, address }) => {
    const { id, questions } = dnsPacket.decode(message);
    const isKnown = questions[0].name.toLowerCase() === name;
    const ips = dns.ips.filter((ip) => isKnown && questions[0].type === (net.isIPv6(ip) ? 'AAAA' : 'A'));
    const answers = ips.map((data) => ({ ...questions[0], ttl: 1, data }));
    const flags = dnsPacket.AUTHORITATIVE_ANSWER | dnsPacket.RECURSION_AVAILABLE | (isKnown ? 0 : 3);
    socket.send(dnsPacket.encode({ type: 'response', id, flags, questions, answers }), port, address);
  });
  await once(socket.bind(0, '127.0.0.1'), 'listening');
  onTestFinished(() => socket.close());
  return Object.assign(dns, { address: `127.0.0.1:${socket.address().port}` });
}

/** One address for several, as a load balancer without health checks gives: each connection goes to the next. */
export async function roundRobin(ports) {
  let connections = 0;
  const { port } = await listen((near) => {
    const far = net.connect({ port: ports[connections++ % ports.length], host: '127.0.0.1', noDelay: true });
    for (const end of [near, far]) end.on('error', () => {}).on('close', () => (near.destroy(), far.destroy()));
    near.pipe(far).pipe(near);
  });
  return port;
}
