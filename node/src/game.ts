/** One leased game. */

import { stat, writeFile } from "node:fs/promises";
import { dirname, resolve } from "node:path";

import { GmcpError, invalid, messageOf, note, refuseOthers } from "./error.js";
import type { Hold } from "./hold.js";
import type { Link } from "./link.js";
import { Locator, type WaitOptions, waitIn } from "./locator.js";
import type { Answer, Call, Granted, Lines } from "./protocol.js";
import { narrowed, type Query } from "./query.js";

/** The most that one `step` command takes on the real clock. */
const FRAMES_IN_A_STEP = 3600;

export type Args = Record<string, unknown>;

export interface CallOptions {
  /** How long the game may take to answer. Default: the command's own, or else gmcp's. */
  timeoutMs?: number | undefined;
  /** In an editor, the scene that the command is for. */
  scene?: string | undefined;
  /** The command ends the game, so no answer is a success. */
  expectExit?: boolean | undefined;
  signal?: AbortSignal | undefined;
}

export interface RestartOptions {
  saves?: string | undefined;
  signal?: AbortSignal | undefined;
}

export interface Frames {
  frames?: number | undefined;
}

export interface ActOptions {
  /** Arguments of `input`, or `{ click: locator }` and the like. Each may have a `frame`. */
  inputs?: Args[] | undefined;
  frames?: number | undefined;
  /** A locator that is to match, or arguments of `wait_for`. */
  until?: Locator | Args | undefined;
  report?: (Locator | Args)[] | undefined;
  snapshot?: boolean | "changes" | undefined;
  timeoutMs?: number | undefined;
  signal?: AbortSignal | undefined;
}

export interface Acted {
  frames: number;
  /** What `wait_for` would answer, or null if `frames` ran out first. */
  until?: Args | null;
  report?: { nodes?: Args[]; error?: string }[];
  snapshot?: string;
  paused_by_game?: true;
}

export interface EngineError {
  level: "error" | "script" | "shader" | "warning";
  message: string;
  function: string;
  file: string;
  line: number;
  stack: unknown[];
  during: string;
}

/** A game or an editor that only its holder may drive, until the lease ends. */
export class Game {
  readonly name: string;
  /** The other machine that it runs on. */
  readonly host: string | undefined;
  readonly fence: number;
  readonly engine: string | undefined;
  /** The process that it is now, which a restart changes. */
  #granted: Granted;
  readonly #hold: Hold;
  readonly #liveLink: () => Link;
  readonly #project: string | undefined;

  /** @internal */
  constructor(granted: Granted, hold: Hold, liveLink: () => Link, project: string | undefined) {
    this.name = granted.name;
    this.host = granted.host;
    this.fence = granted.fence;
    this.engine = granted.engine ?? undefined;
    this.#granted = granted;
    this.#hold = hold;
    this.#liveLink = liveLink;
    this.#project = project;
  }

  /** New at every launch, and so after a restart. */
  get id(): string {
    return this.#granted.id;
  }

  get address(): string {
    return this.#granted.address;
  }

  /** Its process, unless it is on another machine. */
  get pid(): number | undefined {
    return this.#granted.pid;
  }

  /** The further ports that its profile's `ports` gave it, by name. */
  get ports(): Readonly<Record<string, number>> {
    return this.#granted.ports ?? {};
  }

  /** Its X display, such as ":3", under `display = "virtual"`. */
  get display(): string | undefined {
    return this.#granted.display;
  }

  /** The handle with which any process acts as the holder, as in `gmcp call --lease`. */
  get lease(): string {
    return this.#hold.handle;
  }

  /** Runs one command, once, and gives its data. `T` is the caller's claim; nothing checks it. */
  async call<T = unknown>(command: string, args: Args = {}, options: CallOptions = {}): Promise<T> {
    const reply = await this.#call(command, args, options);
    if (reply.images.length > 0) note("the reply has an image, which `call` leaves out");
    return reply.data as T;
  }

  /** Gives the picture from the game's `screenshot` command, and saves it at `path`. */
  async screenshot(path?: string, args: Args = {}, options: CallOptions = {}): Promise<Uint8Array> {
    const file = path === undefined ? undefined : resolve(path);
    // Found before the command runs, since it may not be safe to run again.
    if (file && ((await isFolder(file)) || !(await isFolder(dirname(file))))) {
      const hint = "create the folder, or name another file";
      throw invalid(`${file} is not a file in a folder that exists`, hint);
    }
    const { images, data } = await this.#call("screenshot", args, options);
    if (!images[0]) {
      const message = '"screenshot" ran, but returned no image';
      throw new GmcpError({ code: "COMMAND_FAILED", message }, { cause: data });
    }
    const picture = Buffer.from(images[0].image, "base64");
    try {
      if (file) await writeFile(file, picture);
    } catch (cause) {
      const message = `cannot write ${file}: ${messageOf(cause)}`;
      throw new GmcpError({ code: "IO_ERROR", message }, { cause });
    }
    return picture;
  }

  /**
   * Closes the game as a player would, and starts it again with the saves that it has, or with a
   * copy of the folder `saves`. This object and its locators go on working.
   */
  async restart({ saves, signal, ...others }: RestartOptions = {}): Promise<void> {
    refuseOthers(others, "saves or signal");
    const params = { instance: this.id, saves: saves === undefined ? undefined : resolve(saves) };
    const { instance } = await this.#hold.ask<{ instance: Granted }>("restart", params, signal);
    this.#granted = instance;
  }

  /** What it has printed during this lease, also after a crash, if gmcp started it. */
  async log(): Promise<string> {
    try {
      return await this.#log({ instance: this.id });
    } catch (error) {
      if (!(error instanceof GmcpError) || error.code !== "NO_INSTANCE") throw error;
      // It has crashed, and its log has passed to its successor with its name.
      return await this.#log({ instance: this.name, project: this.#project });
    }
  }

  /** The engine's errors that this lease answers for, oldest first. */
  async errors({ warnings, ...others }: { warnings?: boolean } = {}): Promise<EngineError[]> {
    refuseOthers(others, "warnings");
    const params = { instance: this.id, warnings };
    return (await this.#hold.ask<{ errors: EngineError[] }>("errors", params, undefined)).errors;
  }

  /** The nodes that match all of `query`. They are looked up anew at each use. */
  find(query: Query): Locator {
    return new Locator(this, narrowed({}, query));
  }

  /** The screen as text: what a player can read or press, the actors, and the actions. */
  async snapshot(args: { path?: string | undefined; limit?: number } = {}): Promise<string> {
    return (await this.call<{ text: string }>("snapshot", args)).text;
  }

  /** Runs the command `act`. The game is then paused. */
  async act({ until, timeoutMs, signal, ...args }: ActOptions = {}): Promise<Acted> {
    const goal = until instanceof Locator ? until.subject : until;
    return await this.call("act", { ...args, until: goal, timeout_ms: timeoutMs }, { signal });
  }

  /** Holds an input action for `frames` physics frames (1), and releases it. */
  async press(action: string, { frames, ...others }: Frames = {}): Promise<void> {
    refuseOthers(others, "frames");
    await this.call("input", { action, frames });
  }

  /** Presses and releases a key, such as "Escape" or "Ctrl+S". */
  async key(name: string, { frames, ...others }: Frames = {}): Promise<void> {
    refuseOthers(others, "frames");
    await this.call("input", { key: name, frames });
  }

  /** Lets `frames` physics frames (1) pass. After `call("pause")`, exactly those do. */
  async step({ frames = 1, ...others }: Frames = {}): Promise<void> {
    refuseOthers(others, "frames");
    let left = frames;
    for (; left > FRAMES_IN_A_STEP; left -= FRAMES_IN_A_STEP) {
      await this.call("step", { frames: FRAMES_IN_A_STEP, pause: false });
    }
    await this.call("step", { frames: left, pause: false });
  }

  /** Has this game stand still for the next `frames` that the lease's other games run. */
  async lag(frames: number): Promise<void> {
    await this.call("lag", { frames });
  }

  /** Ends this game as a crash would, without a word to its peers. That fails no test. */
  async kill(): Promise<void> {
    await this.call("quit", { kill: true });
  }

  /** Runs `action`, waits until the node has emitted the signal, and gives its arguments. */
  async expectSignal(
    locator: Locator,
    name: string,
    action: () => unknown,
    options: WaitOptions = {},
  ): Promise<unknown[]> {
    const { game, query, subject } = locator;
    await waitIn(game, "wait_for", { ...subject, one: true }, options);
    const { watch } = await game.call<{ watch: number }>("signal_watch", {
      ...query,
      signal: name,
    });
    await action();
    return (await waitIn<{ args: unknown[] }>(game, "wait_for", { watch }, options)).args;
  }

  async #call(command: string, args: Args, options: CallOptions): Promise<Answer> {
    const { timeoutMs, scene, expectExit, signal, ...others } = options;
    refuseOthers(others, "timeoutMs, scene, expectExit or signal");
    const params: Call = {
      ...{ instance: this.id, command, args, scene },
      ...{ timeout_ms: timeoutMs, expect_exit: expectExit },
    };
    const reply = await this.#hold.ask<Answer>("call", params, signal);
    reply.notices.forEach(note);
    return reply;
  }

  async #log(selector: object): Promise<string> {
    const params = { ...selector, fence: this.fence };
    return (await this.#liveLink().ask<Lines>("logs", params)).lines.join("\n");
  }
}

async function isFolder(path: string): Promise<boolean> {
  return (await stat(path).catch(() => undefined))?.isDirectory() ?? false;
}
