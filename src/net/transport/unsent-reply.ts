import type { ServerHttp2Stream } from 'node:http2';

/**
 * Calls `tell` if the caller cancels the stream while its reply is still waiting to be sent: behind flow control, or
 * for the event loop's next turn. A lost connection proves nothing, because the reply may have gone out just before.
 */
export function onUnsentReply(stream: ServerHttp2Stream, tell: () => void): void {
  const { session } = stream;
  stream.once('aborted', () => {
    if (stream.writableLength === 0) return;
    stream.once('close', () => {
      if (session?.destroyed === false) tell();
    });
  });
}
