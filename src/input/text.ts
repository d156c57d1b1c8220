/** Decodes UTF-8, or the UTF-16 that PowerShell's `>` writes, and drops a byte-order mark. */
export function decodeText(bytes: Buffer): string {
  const mark = bytes.subarray(0, 2).toString('hex');
  const encoding = mark === 'fffe' ? 'utf-16le' : mark === 'feff' ? 'utf-16be' : 'utf-8';
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    throw new Error('the file is not UTF-8 text; save it as UTF-8');
  }
}
