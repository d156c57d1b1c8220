/** An API server that takes `perSecond` writes. The rest wait inside it, where no caller can take them back. */
export class WriteLimit {
  #waiting = [];
  #freeAt = 0;

  constructor(perSecond, random) {
    Object.assign(this, { perSecond, random });
  }

  /** Resolves when the write has been worked on. */
  turn() {
    return new Promise((resolve) => {
      if (this.#waiting.push(resolve) > 1) return;
      this.#freeAt = performance.now();
      this.#work();
    });
  }

  /** Writes share its cores, so they take uneven times, and do not end in the order in which they came. */
  #work() {
    this.#freeAt += ((0.25 + 1.5 * this.random()) * 1000) / this.perSecond;
    setTimeout(() => {
      const [resolve] = this.#waiting.splice(Math.floor((this.random() * this.#waiting.length) / 4), 1);
      resolve();
      if (this.#waiting.length > 0) this.#work();
    }, this.#freeAt - performance.now());
  }
}
