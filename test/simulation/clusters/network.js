// A network under fake timers, in the place of grpc-js's transport and of DNS. All else on both sides is the real code.
import crypto from 'node:crypto';
import { Resolver } from 'node:dns/promises';
import { EventEmitter } from 'node:events';
import { syncBuiltinESMExports } from 'node:module';
import tls from 'node:tls';
import { Client, Metadata, status } from '@grpc/grpc-js';
import { sleep } from '../faulty-store.js';

const POLL_MS = 250;
const REFUSED = { code: status.UNAVAILABLE, details: 'No connection established. Last error: ECONNREFUSED' };
const DROPPED = { code: status.UNAVAILABLE, details: 'Connection dropped' };

/** For the probe for TLS mistakes, of which there are none here. */
function closingSocket() {
  const socket = Object.assign(new EventEmitter(), { destroy() {}, setTimeout: () => socket });
  Promise.resolve().then(() => socket.emit('close'));
  return socket;
}

function metadataOf(headers) {
  const metadata = new Metadata();
  for (const [name, value] of Object.entries(headers)) metadata.set(name, value);
  return metadata;
}

/** Each caller dials a name of its own, by which the network knows who is calling. */
function endsOf(client) {
  const { options } = client.getChannel().internalChannel;
  return [options['grpc.default_authority'].replace(/:\d+$/, ''), options['usher.socket'].host];
}

export class Network {
  /** By IP address. */
  pods = new Map();
  /** Each says whether it holds up what goes between a caller and a Pod. */
  blocks = new Set();
  /** Told of each request, as (caller, pod, headers, path). */
  onRequest = () => {};
  #restore = [];

  /** `resolve` gives the addresses of a caller's name. */
  constructor(random, resolve) {
    this.random = random;
    const network = this;
    this.#replace(Math, 'random', random);
    this.#replace(crypto, 'randomUUID', () => random().toString(36).slice(2));
    this.#replace(crypto, 'randomBytes', (size) => Buffer.alloc(size).map(() => random() * 256));
    this.#replace(Resolver.prototype, 'resolve4', async (name) => resolve(name));
    this.#replace(Resolver.prototype, 'resolve6', async () => []);
    this.#replace(tls, 'connect', closingSocket);
    this.#replace(Client.prototype, 'makeUnaryRequest', function (path, encode, decode, request, ...rest) {
      const [done, { deadline }, metadata] = rest.reverse();
      const message = { path, bytes: encode(request), headers: metadata?.getMap() ?? {}, deadline };
      return network.call(...endsOf(this), message, (error, bytes) => done(error, bytes && decode(bytes)));
    });
    this.#replace(Client.prototype, 'makeServerStreamRequest', function () {
      return network.#watchHealth(...endsOf(this));
    });
    syncBuiltinESMExports();
  }

  close() {
    for (const undo of this.#restore) undo();
    syncBuiltinESMExports();
  }

  call(from, ip, { path, bytes, headers, deadline }, done) {
    const [call, left, pod] = [new EventEmitter(), new AbortController(), this.pods.get(ip)];
    let isOver = false;
    const end = (error, reply) => {
      if (isOver) return;
      isOver = true;
      clearTimeout(timer);
      done(error && { metadata: new Metadata(), ...error }, reply);
    };
    const giveUp = (code) => (end({ code, details: status[code] }), this.#travel(from, pod).then(() => left.abort()));
    const timer = setTimeout(giveUp, deadline - Date.now(), status.DEADLINE_EXCEEDED);
    call.cancel = () => queueMicrotask(() => isOver || giveUp(status.CANCELLED));
    const timeout = { 'grpc-timeout': `${Math.max(1, Math.floor(deadline - Date.now()))}m` };

    void (async () => {
      await this.#travel(from, pod);
      if (!pod?.isListening) return end(REFUSED);
      this.onRequest(from, pod, headers, path);
      const answer = path.includes('Health')
        ? { headers: pod.headersFor(from), bytes: Buffer.alloc(0) }
        : await pod.serve(from, path, bytes, { ...headers, ...timeout }, left.signal);
      await this.#travel(from, pod);
      if (!answer) return end(DROPPED);
      call.emit('metadata', metadataOf(answer.headers));
      end(answer.error, answer.bytes);
    })();
    return call;
  }

  #watchHealth(from, ip) {
    const [stream, pod] = [new EventEmitter(), this.pods.get(ip)];
    let isOver = false;
    stream.cancel = () => (isOver = true);
    void (async () => {
      await this.#travel(from, pod);
      for (let said; !isOver;) {
        const now = pod?.isListening ? pod.health : undefined;
        if (now && now === said) await pod.changed();
        else {
          await this.#travel(from, pod);
          if (!now) return void stream.emit('status', said ? DROPPED : REFUSED);
          if (!said) stream.emit('metadata', metadataOf(pod.headersFor(from)));
          stream.emit('data', { status: (said = now) });
        }
      }
    })();
    return stream;
  }

  async #travel(from, pod) {
    await sleep(15 + this.random() * 5);
    while (pod && [...this.blocks].some((isBlocked) => isBlocked(from, pod))) await sleep(POLL_MS);
  }

  #replace(object, name, value) {
    const before = object[name];
    object[name] = value;
    this.#restore.push(() => (object[name] = before));
  }
}
