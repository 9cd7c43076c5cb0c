/** What a lease and its games share: the link that granted it, and whether it still stands. */

import { GmcpError } from "./error.js";
import type { Link } from "./link.js";

export class Hold {
  readonly handle: string;
  readonly signal: AbortSignal | undefined;
  readonly #link: Link;
  #isReleased = false;

  constructor(link: Link, handle: string, signal: AbortSignal | undefined) {
    this.#link = link;
    this.handle = handle;
    this.signal = signal;
  }

  get isReleased(): boolean {
    return this.#isReleased;
  }

  async ask<T>(method: string, params: object, signal: AbortSignal | undefined): Promise<T> {
    if (!this.signal?.aborted) {
      this.#checkLink();
      if (this.#isReleased) {
        const hint = "await each call before the lease ends";
        throw new GmcpError({ code: "LEASE_LOST", message: "the lease has been released", hint });
      }
    }
    return await this.#link.ask<T>(method, { ...params, lease: this.handle }, this.signal, signal);
  }

  /** Rejects with `LEASE_LOST` if the lease had ended before. */
  async release(): Promise<void> {
    this.#isReleased = true;
    try {
      await this.#link.ask("release", { lease: this.handle });
      // The answer does not tell of a loss if the game has ended since.
      const loss = this.#link.lost.get(this.handle);
      if (loss) throw new GmcpError(loss);
    } catch (error) {
      this.#checkLink();
      throw error;
    } finally {
      this.#link.lost.delete(this.handle);
    }
  }

  #checkLink(): void {
    if (!this.#link.ended) return;
    const message = `the lease ended with its link: ${this.#link.ended.message}`;
    throw new GmcpError({ code: "LEASE_LOST", message, hint: "acquire a game again" });
  }
}
