import { once } from 'node:events';
import http2 from 'node:http2';
import { describe, expect, it, onTestFinished } from 'vitest';
import { findTool } from '../../scripts/tools.js';
import { times, until, USHER } from '../support/processes.js';
import { startDev } from '../support/replica.js';

const GRPC = {
  ':method': 'POST',
  ':path': '/allocation.AllocationService/Allocate',
  'content-type': 'application/grpc',
};
const FRAME = Buffer.from('\0\0\0\0\x09\x0a\x07default', 'latin1');
const CALLS = [
  [GRPC, FRAME],
  [{ ':method': 'POST', ':path': '/gameserverallocation' }, '{"namespace":"default"}'],
];

describe.each([
  ['this Node', process.execPath],
  ["the image's Node", findTool('node-lts')],
])('on %s', (_name, node) => {
  async function start(servers) {
    const dev = await startDev([], {}, { command: [node, USHER, 'dev', '--servers', `${servers}`] });
    onTestFinished(() => dev.stop());
    const connect = (settings) => {
      const session = http2.connect(`https://${dev.address}`, { ...dev.tls, settings }).on('error', () => {});
      onTestFinished(() => session.destroy());
      return (headers, body) =>
        session
          .request(headers)
          .on('error', () => {})
          .end(body);
    };
    return { dev, connect };
  }

  it('a reply that was cancelled before it could leave is given back, and one that was read is not', async () => {
    const { dev, connect } = await start(4);
    const [reading, blocked] = [connect(), connect({ initialWindowSize: 0 })];
    for (const call of CALLS) {
      const [read, unread] = [reading(...call), blocked(...call)];
      await Promise.all([once(read, 'data'), once(unread, 'response')]);
      for (const stream of [read, unread]) stream.close(http2.constants.NGHTTP2_CANCEL);
    }
    await until('two give-backs', async () => (await dev.metric('usher_give_backs_total')) >= 2);
    await expect.poll(() => dev.metric('usher_gameservers', 'Allocated')).toBe(2);
    expect(await dev.metric('usher_give_backs_total')).toBe(2);
  });

  it('1,500 cancelled calls cost the other calls on their connection nothing', async () => {
    const { dev, connect } = await start(0);
    const call = connect();
    const cancelled = times(1500, () => call({ ...GRPC, 'usher-wait': '1m' }, FRAME));
    await until('the calls', async () => (await dev.metric('usher_calls_in_progress')) === 1500);
    const other = call({ ...GRPC, 'usher-wait': '3s' }, FRAME);
    const answer = new Promise((resolve) => other.on('response', resolve).on('close', resolve));
    await until('the last call', async () => (await dev.metric('usher_calls_in_progress')) === 1501);
    for (const stream of cancelled) stream.close(http2.constants.NGHTTP2_CANCEL);
    expect(await answer).toMatchObject({ 'grpc-status': '8' });
  });
});
