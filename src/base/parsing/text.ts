import { getBOMEncoding } from '@exodus/bytes/encoding-lite.js';

/** Decodes UTF-8, or the UTF-16 that PowerShell's `>` writes, and drops a byte-order mark. */
export function decodeText(bytes: Buffer, what = 'the file'): string {
  try {
    return new TextDecoder(getBOMEncoding(bytes) ?? 'utf-8', { fatal: true }).decode(bytes);
  } catch {
    throw new Error(`${what} is not UTF-8 text; save it as UTF-8`);
  }
}
