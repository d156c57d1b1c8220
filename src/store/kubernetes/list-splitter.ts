const [QUOTE, BACKSLASH, OPEN_OBJECT, CLOSE_OBJECT, OPEN_ARRAY, CLOSE_ARRAY] = Buffer.from('"\\{}[]');
const ITEMS_KEY = /"items"\s*:\s*$/;

/** Cuts a Kubernetes list into its items as the bytes arrive, so that only one item is in memory at a time. */
export class ListSplitter {
  private depth = 0;
  private inString = false;
  private escaped = false;
  private inItems = false;
  private item: Buffer[] = [];
  private readonly envelope: Buffer[] = [];

  constructor(private readonly onItem: (json: string) => void) {}

  push(chunk: Buffer): void {
    let { depth, inString, escaped } = this;
    let start = 0;
    for (let at = 0; at < chunk.length; at++) {
      const byte = chunk[at];
      if (inString) {
        if (escaped) escaped = false;
        else if (byte === BACKSLASH) escaped = true;
        else if (byte === QUOTE) inString = false;
      } else if (byte === QUOTE) inString = true;
      else if (byte === OPEN_OBJECT || byte === OPEN_ARRAY) {
        depth++;
        if (depth === 3 && this.inItems) start = at;
        else if (depth === 2 && byte === OPEN_ARRAY) {
          this.envelope.push(Buffer.from(chunk.subarray(start, at)));
          start = at;
          this.inItems = ITEMS_KEY.test(Buffer.concat(this.envelope).toString());
          if (this.inItems) this.envelope.push(Buffer.from('['));
        }
      } else if (byte === CLOSE_OBJECT || byte === CLOSE_ARRAY) {
        depth--;
        if (depth === 2 && this.inItems) this.endItem(chunk.subarray(start, at + 1));
        else if (depth === 1 && this.inItems) {
          this.inItems = false;
          start = at;
        }
      }
    }
    if (!this.inItems) this.envelope.push(Buffer.from(chunk.subarray(start)));
    else if (depth > 2) this.item.push(chunk.subarray(start));
    Object.assign(this, { depth, inString, escaped });
  }

  /** The list without its items. Throws if the list was cut short. */
  end(): unknown {
    return JSON.parse(Buffer.concat(this.envelope).toString());
  }

  private endItem(tail: Buffer): void {
    const bytes = this.item.length === 0 ? tail : Buffer.concat([...this.item, tail]);
    this.item = [];
    this.onItem(bytes.toString());
  }
}
