import { X509Certificate } from 'node:crypto';
import { messageOf } from '../../protocol/errors.js';

const BLOCK = /-----BEGIN CERTIFICATE-----([^-]*)-----END CERTIFICATE-----/g;

/** Every certificate in a PEM file. Blocks are parsed one at a time, because OpenSSL drops all after a bad one. */
export function parseCertificates(text: string): X509Certificate[] {
  const blocks = [...text.matchAll(BLOCK)];
  if (blocks.length !== text.split('-----BEGIN CERTIFICATE').length - 1) throw new Error('a certificate is cut short');
  if (blocks.length === 0 && text.trim() !== '') throw new Error('it holds no PEM certificate');
  return blocks.map(([, base64 = ''], index) => {
    try {
      return new X509Certificate(Buffer.from(base64, 'base64'));
    } catch {
      throw new Error(`certificate ${index + 1} is corrupt`);
    }
  });
}

/** Says which file a failure is about. */
export function naming<T>(file: string, read: () => T): T {
  try {
    return read();
  } catch (error) {
    throw new Error(`${file} cannot be used: ${messageOf(error)}`, { cause: error });
  }
}
