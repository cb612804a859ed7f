/** The calls with side effects that are still at work, which an exit would cut in half. */

const GRACE_MS = 10_000;

export class Unfinished {
  readonly #calls = new Set<Promise<unknown>>();

  async during(work: unknown): Promise<unknown> {
    const call = Promise.resolve(work);
    this.#calls.add(call);
    try {
      return await call;
    } finally {
      this.#calls.delete(call);
    }
  }

  /** Waits for them, but not without end. */
  ended(): Promise<void> {
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, GRACE_MS);
      void Promise.allSettled(this.#calls).then(() => {
        clearTimeout(timer);
        resolve();
      });
    });
  }
}
