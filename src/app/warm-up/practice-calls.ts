import { once } from 'node:events';
import type { ClientHttp2Session, OutgoingHttpHeaders } from 'node:http2';
import { FLEET_LABEL } from '../../model/game-server.js';
import { framed } from '../../net/transport/grpc-exchange.js';
import { Protos } from '../../net/transport/protos.js';
import { CALL_OPTIONS } from '../../protocol/call-options.js';
import { PRACTICE } from './practice-cluster.js';

/** Twice as many make later calls no cheaper. */
const CALLS = 2000;
const CALLERS = 12;
const ALLOCATED = 1;

const ANY = { matchLabels: { [FLEET_LABEL]: PRACTICE } };
const FREE_SEAT = { ...ANY, counters: { players: { minAvailable: 1 } } };
const WHOLE = { gameServerSelectors: [ANY] };
const SEAT = {
  gameServerSelectors: [{ ...FREE_SEAT, gameServerState: ALLOCATED }, FREE_SEAT],
  counters: { players: { action: { value: 'Increment' }, amount: { value: 1 } } },
};

/** V8 drops its fast code for a branch that it has not seen, so the calls vary as callers' do. */
const headersFor = (call: number): OutgoingHttpHeaders => ({
  ':method': 'POST',
  ':path': '/allocation.AllocationService/Allocate',
  'content-type': 'application/grpc',
  ...(call % 2 === 0 && { 'grpc-timeout': '5S' }),
  ...(call % 5 < 2 && { [CALL_OPTIONS.idempotencyKey.header]: `key-${call}` }),
  ...(call % 5 === 0 && { [CALL_OPTIONS.isFirst.header]: 'true' }),
});

export async function makePracticeCalls(session: ClientHttp2Session, hasTime: () => boolean) {
  const protos = new Protos(['allocation/allocation.proto']);
  const bodies = [WHOLE, WHOLE, SEAT].map((request) =>
    framed(protos.encode('allocation.AllocationRequest', { namespace: PRACTICE, ...request })),
  );
  const tally = { calls: 0, granted: 0 };
  const caller = async () => {
    while (tally.calls < CALLS && hasTime()) {
      const call = tally.calls++;
      const stream = session.request(headersFor(call)).end(bodies[call % bodies.length]);
      // A call that fails has only headers.
      await once(stream.on('trailers', () => tally.granted++).resume(), 'close');
    }
  };
  await Promise.all(Array.from({ length: CALLERS }, caller));
  return tally;
}
