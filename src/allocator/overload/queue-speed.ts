/** It is the speed of about this long. */
const FADES_MS = 2000;

/** How fast a queue of writes moves while it is held back. */
export class QueueSpeed {
  /** Writes were left waiting in the last round. */
  isHeld = false;
  private heldMs = 0;
  private turns = 0;
  private fadedAt = 0;

  /** How long it takes to move up by one. Until it has been seen to move, `atOnce` writes of `writeMs` each stand in. */
  turnMs(writeMs: number, atOnce: number): number {
    return (this.heldMs + writeMs) / (this.turns + atOnce);
  }

  /** A grant's write has ended. */
  moved(): void {
    if (this.isHeld) this.turns++;
  }

  roundEnded(isHeld: boolean, now: number): void {
    const kept = Math.exp((this.fadedAt - now) / FADES_MS);
    this.heldMs = this.heldMs * kept + (this.isHeld ? FADES_MS * (1 - kept) : 0);
    this.turns *= kept;
    this.fadedAt = now;
    this.isHeld = isHeld;
  }
}
