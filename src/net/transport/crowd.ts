/** Holds a bounded number of things. One more sends the oldest away, so those that linger cannot keep a newcomer out. */
export class Crowd<Key> {
  private readonly members = new Map<Key, () => void>();

  constructor(private readonly limit: number) {}

  add(key: Key, sendAway: () => void): void {
    this.members.set(key, sendAway);
    for (const [oldest, leave] of this.members) {
      if (this.members.size <= this.limit) break;
      this.members.delete(oldest);
      leave();
    }
  }

  delete(key: Key): void {
    this.members.delete(key);
  }
}
