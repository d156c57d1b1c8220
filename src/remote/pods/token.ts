import { readFileSync } from 'node:fs';
import { invalid, messageOf } from '../../protocol/errors.js';
import type { ClientOptions } from '../../protocol/types.js';

/** The client's token. It follows its file, and keeps the last one that could be read. */
export class TokenSource {
  authorization: string;

  constructor(private readonly given: NonNullable<ClientOptions['token']>) {
    try {
      this.authorization = this.read();
    } catch (error) {
      throw invalid('token', messageOf(error));
    }
  }

  refresh(): void {
    try {
      this.authorization = this.read();
    } catch {
      // A file in mid-rotation; the next refresh reads it again.
    }
  }

  private read(): string {
    const token = (typeof this.given === 'string' ? this.given : readFileSync(this.given.file, 'utf8')).trim();
    if (!/^[!-~]+$/.test(token)) throw new Error('must be one word of printable ASCII; save a file as UTF-8');
    return `Bearer ${token}`;
  }
}
