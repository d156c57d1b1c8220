import type { Readable } from 'node:stream';

/** The agent refuses less than this, in its own words. */
const MOST_BYTES = 2 * 1024 * 1024;

/** A whole request, kept so that it can be sent again. Leaves the stream open for the reply. */
export const readBody = (stream: Readable): Promise<Buffer> =>
  new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let bytes = 0;
    stream.on('data', (chunk: Buffer) => {
      if ((bytes += chunk.length) <= MOST_BYTES) chunks.push(chunk);
      else reject(new Error('the request exceeds the limit of 1 MiB'));
    });
    stream.once('end', () => {
      resolve(Buffer.concat(chunks));
    });
    stream.once('close', () => {
      reject(new Error('the message was cut short'));
    });
  });
