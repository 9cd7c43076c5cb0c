/** One `gmcp link` process: its requests, its answers and its end. */

import { type ChildProcess, spawn } from "node:child_process";
import { setMaxListeners } from "node:events";
import type { Socket } from "node:net";

import { type ErrorData, GmcpError, messageOf, note } from "./error.js";
import { decode, encode } from "./json.js";
import { reword } from "./text.js";

const VERSION = 1;
const CLOSE_WITHIN_MS = 5000;

export interface LinkOptions {
  /** The gmcp program. Default: `GMCP_BIN`, or else `gmcp` on the `PATH`. */
  program?: string | undefined;
  /** Where it looks for a project and its `gmcp.toml`. Default: the working directory. */
  cwd?: string | undefined;
  /** Its whole environment. Default: `process.env`. */
  env?: Record<string, string | undefined> | undefined;
}

type Outcome = { result: unknown } | { error: ErrorData; cause?: unknown };

interface Request {
  method: string;
  line: string;
  isWritten: boolean;
  isWithdrawn: boolean;
  settle(outcome: Outcome): void;
}

interface Message {
  id?: number | null;
  method?: string;
  params?: { link?: number; message?: string; lease?: string; error?: ErrorData };
  result?: unknown;
  error?: { data: ErrorData & { notices?: string[] } };
}

export class Link {
  /** Why it has ended, once it has. */
  ended: ErrorData | undefined;
  /** What became of each lease that passed to another client. */
  readonly lost = new Map<string, ErrorData>();
  readonly #child: ChildProcess;
  readonly #exited: Promise<void>;
  readonly #unanswered = new Map<number, Request>();
  #lastId = 0;
  #isGreeted = false;
  #isClosing = false;
  #partOfLine = "";

  constructor({ cwd, env = process.env, program = env.GMCP_BIN || "gmcp" }: LinkOptions) {
    const stdio = ["pipe", "pipe", "inherit"] as const;
    this.#child = spawn(program, ["link"], { cwd, env, stdio: [...stdio], windowsHide: true });
    this.#child.on("error", (cause) => {
      const hint = "install gmcp and put it on the PATH, or name it in GMCP_BIN";
      const message = `cannot run ${program} in ${cwd ?? "."}: ${cause.message}`;
      this.#end({ code: "IO_ERROR", message, hint });
    });
    // A link that has gone is reported by "close", after the answers that it did write.
    this.#child.stdin?.on("error", () => {});
    this.#child.stdout?.setEncoding("utf8").on("data", (chunk: string) => this.#read(chunk));
    this.#exited = new Promise((resolve) => {
      this.#child.on("close", (status, signal) => {
        const how = signal ?? `status ${status}`;
        this.#end({ code: "IO_ERROR", message: `gmcp link ended with ${how}` });
        resolve();
      });
    });
    this.#holdNodeWhileBusy();
  }

  /** Gives the result, or rejects with a `GmcpError`. Any of `signals` withdraws the request. */
  async ask<T>(method: string, params: object, ...signals: (AbortSignal | undefined)[]) {
    const outcome = await this.#outcome(method, params, signals);
    if ("result" in outcome) return outcome.result as T;
    // Made here, and not where the answer is read, so that its stack has the caller's line.
    throw new GmcpError(outcome.error, "cause" in outcome ? { cause: outcome.cause } : undefined);
  }

  /** Ends its input, and so its leases, and waits for it to exit. */
  async close(): Promise<void> {
    this.#isClosing = true;
    this.#holdNodeWhileBusy();
    this.#child.stdin?.end();
    const overdue = setTimeout(() => this.#child.kill("SIGKILL"), CLOSE_WITHIN_MS);
    await this.#exited;
    clearTimeout(overdue);
  }

  async #outcome(
    method: string,
    params: object,
    signals: (AbortSignal | undefined)[],
  ): Promise<Outcome> {
    const aborted = signals.find((signal) => signal?.aborted);
    if (aborted) return cancelled(method, aborted, false);
    if (this.ended) return { error: this.ended };
    const id = ++this.#lastId;
    const line = encode({ jsonrpc: "2.0", id, method, params });
    return await new Promise((resolve) => {
      const settle = (outcome: Outcome) => {
        for (const signal of signals) signal?.removeEventListener("abort", onAbort);
        resolve(outcome);
      };
      const request = { method, line, isWritten: false, isWithdrawn: false, settle };
      const onAbort = (event: Event) => {
        settle(cancelled(method, event.target as AbortSignal, request.isWritten));
        this.#withdraw(id, request);
      };
      for (const signal of signals.filter((it) => it !== undefined)) {
        // Or Node warns of a leak at the eleventh request that shares a signal.
        setMaxListeners(0, signal);
        signal.addEventListener("abort", onAbort);
      }
      this.#unanswered.set(id, request);
      this.#holdNodeWhileBusy();
      if (this.#isGreeted) this.#write(request);
    });
  }

  #write(request: Request): void {
    if (!this.#child.stdin?.writable) return;
    request.isWritten = true;
    this.#child.stdin.write(request.line);
    request.line = "";
  }

  #withdraw(id: number, request: Request): void {
    request.isWithdrawn = true;
    if (request.isWritten) void this.#outcome("cancel", { id }, []);
    else this.#unanswered.delete(id);
    this.#holdNodeWhileBusy();
  }

  /** An idle link must not keep Node from exiting. Its input then ends, and so does it. */
  #holdNodeWhileBusy(): void {
    const isBusy = this.#unanswered.size > 0 || this.#isClosing;
    const pipes = [this.#child.stdin, this.#child.stdout] as (Socket | null | undefined)[];
    for (const handle of [this.#child, ...pipes.filter((pipe) => !pipe?.destroyed)]) {
      if (isBusy) handle?.ref();
      else handle?.unref();
    }
  }

  /** Not `readline`, which also ends a line at characters that JSON leaves unescaped. */
  #read(chunk: string): void {
    const lines = chunk.split("\n");
    lines[0] = this.#partOfLine + lines[0];
    this.#partOfLine = lines.pop() ?? "";
    try {
      for (const line of lines) this.#receive(decode(line) as Message);
    } catch (cause) {
      this.#fail({ code: "IO_ERROR", message: `cannot read from gmcp link: ${messageOf(cause)}` });
    }
  }

  #receive({ id, method, params = {}, result, error }: Message): void {
    if (this.ended) return;
    if (error?.data.hint) error.data.hint = reword(error.data.hint);
    if (error && id === null) {
      // It could not start, or could not tell whose request it refused, who would wait for ever.
      this.#fail(error.data);
    } else if (!this.#isGreeted) {
      this.#greet(params.link);
    } else if (method === "progress") {
      note(`${params.message}`);
    } else if (method === "lost" && params.lease && params.error) {
      this.lost.set(params.lease, params.error);
    } else if (method === undefined && typeof id === "number") {
      error?.data.notices?.forEach(note);
      this.#settle(id, error ? { error: error.data } : { result });
    }
  }

  #greet(version: number | undefined): void {
    if (version !== VERSION) {
      const message = `gmcp speaks link version ${version}, and this package ${VERSION}`;
      this.#fail({ code: "IO_ERROR", message, hint: "install both from the same release" });
      return;
    }
    this.#isGreeted = true;
    for (const request of this.#unanswered.values()) this.#write(request);
  }

  #settle(id: number, outcome: Outcome): void {
    const request = this.#unanswered.get(id);
    this.#unanswered.delete(id);
    // The grant crossed the cancel, and nobody is left to release it.
    if (request?.isWithdrawn && request.method === "acquire" && "result" in outcome) {
      void this.#outcome("release", { lease: (outcome.result as { lease: string }).lease }, []);
    }
    request?.settle(outcome);
    this.#holdNodeWhileBusy();
  }

  #fail(fault: ErrorData): void {
    this.#end(fault);
    this.#child.kill("SIGKILL");
  }

  #end(cause: ErrorData): void {
    this.ended ??= cause;
    for (const request of this.#unanswered.values()) {
      request.settle({ error: unanswered(request, this.ended) });
    }
    this.#unanswered.clear();
    this.#holdNodeWhileBusy();
  }
}

const LOOK_FIRST = "look at the game's state before sending it again";

function cancelled(method: string, signal: AbortSignal, isWritten: boolean): Outcome {
  const mayHaveRun = method === "call" && isWritten;
  const message = `${mayHaveRun ? "the command may have run: " : ""}${messageOf(signal.reason)}`;
  const hint = mayHaveRun ? LOOK_FIRST : undefined;
  return { error: { code: "CANCELLED", message, hint }, cause: signal.reason };
}

function unanswered(request: Request, cause: ErrorData): ErrorData {
  if (request.method !== "call" || !request.isWritten) return cause;
  const message = `the command was sent once and may have run: ${cause.message}`;
  return { code: "OUTCOME_UNKNOWN", message, hint: LOOK_FIRST };
}
