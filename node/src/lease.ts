/// <reference lib="esnext.disposable" preserve="true" />

import { GmcpError, messageOf, note } from "./error.js";
import type { Game } from "./game.js";
import type { Hold } from "./hold.js";
import { rewordFault } from "./text.js";

interface Verdict {
  failures: string[];
  warnings: string[];
  reports: { sections: { title: string; text: string }[] }[];
}

/** Games that only this holder may drive. The link renews it until it is released. */
export class Lease implements AsyncDisposable {
  /** In the order asked. */
  readonly games: Game[];
  readonly #hold: Hold;
  /** The folder for the evidence of a failure. */
  readonly #report: string;
  #ending: Promise<Error | undefined> | undefined;
  readonly #onAbort = () => void this.#end(false);

  /** @internal */
  constructor(hold: Hold, games: Game[], report: string) {
    this.games = games;
    this.#hold = hold;
    this.#report = report;
    hold.signal?.addEventListener("abort", this.#onAbort);
    if (hold.signal?.aborted) this.#onAbort();
  }

  /** The first game. */
  get game(): Game {
    return this.games[0] as Game;
  }

  /** The handle with which any process acts as the holder, as in `gmcp call --lease`. */
  get handle(): string {
    return this.#hold.handle;
  }

  /**
   * Gives the games back, whatever happens. Then rejects if gmcp's verdict on the lease fails
   * (`ENGINE_ERROR`), or the lease had been lost (`LEASE_LOST`) or aborted (`CANCELLED`).
   */
  async release(): Promise<void> {
    const fault = await this.#end(false);
    if (fault) throw fault;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.release();
  }

  /** @internal Runs `body`, and releases. */
  async around<T>(body: () => T | Promise<T>): Promise<T> {
    const value = await this.during(body);
    await this.release();
    return value;
  }

  /** @internal Runs `body`, and releases if that fails. */
  async during<T>(body: () => T | Promise<T>): Promise<T> {
    try {
      return await body();
    } catch (error) {
      const fault = await this.#end(true);
      // An engine error is most often why the body failed, and it names the line.
      if (fault instanceof EngineFault) throw fault.after(error);
      throw error;
    }
  }

  #end(failed: boolean): Promise<Error | undefined> {
    this.#ending ??= this.#judgeAndRelease(failed);
    return this.#ending;
  }

  async #judgeAndRelease(failed: boolean): Promise<Error | undefined> {
    const { signal } = this.#hold;
    signal?.removeEventListener("abort", this.#onAbort);
    const fault = await this.#judge(failed).catch((error: Error) => error);
    const wasAborted = signal?.aborted;
    try {
      await this.#hold.release();
    } catch (error) {
      return error as Error;
    }
    if (!wasAborted) return fault;
    const message = `the lease was given up: ${messageOf(signal.reason)}`;
    return new GmcpError({ code: "CANCELLED", message }, { cause: signal.reason });
  }

  async #judge(failed: boolean): Promise<Error | undefined> {
    const params = { report: this.#report, failed };
    const verdict = await this.#hold.ask<Verdict>("verdict", params, undefined);
    for (const warning of verdict.warnings) note(`warning: ${rewordFault(warning)}`);
    const sections = verdict.reports.flatMap((report) => report.sections);
    const evidence = sections.map(({ title, text }) => `--- ${title} ---\n${text}`);
    const failures = verdict.failures.map(rewordFault);
    if (failures.length > 0) return new EngineFault(failures, evidence);
    // What the body threw is the caller's own, and stays as it is.
    if (evidence.length > 0) note(["the report of a failed test:", ...evidence].join("\n"));
    return undefined;
  }
}

class EngineFault extends GmcpError {
  readonly #failures: string[];
  readonly #evidence: string[];

  constructor(failures: string[], evidence: string[], options?: { cause: unknown }) {
    super({ code: "ENGINE_ERROR", message: [...failures, ...evidence].join("\n") }, options);
    this.#failures = failures;
    this.#evidence = evidence;
  }

  /** The same, for a body that has thrown `cause`. */
  after(cause: unknown): EngineFault {
    const failures = [...this.#failures, `and then: ${messageOf(cause)}`];
    return new EngineFault(failures, this.#evidence, { cause });
  }
}
