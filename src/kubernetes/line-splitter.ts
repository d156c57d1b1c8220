const NEWLINE = 0x0a;

/** Cuts a stream into lines, without splitting a character between chunks. */
export class LineSplitter {
  private partial: Buffer[] = [];

  constructor(private readonly onLine: (line: string) => void) {}

  push(chunk: Buffer): void {
    let start = 0;
    for (let end; (end = chunk.indexOf(NEWLINE, start)) >= 0; start = end + 1) {
      const line =
        this.partial.length === 0
          ? chunk.toString('utf8', start, end)
          : Buffer.concat([...this.partial, chunk.subarray(start, end)]).toString();
      this.partial = [];
      if (line !== '') this.onLine(line);
    }
    if (start < chunk.length) this.partial.push(chunk.subarray(start));
  }
}
