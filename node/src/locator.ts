/** Nodes of a Godot game. The finding and the waiting happen in the addon. */

import { GmcpError, invalid, refuseOthers } from "./error.js";
import type { Args, CallOptions, Game } from "./game.js";
import { narrowed, type Query } from "./query.js";

export const DEFAULT_WAIT_MS = 5000;

/** In the pixels of a screenshot. */
export interface Box {
  x: number;
  y: number;
  width: number;
  height: number;
}

interface Found {
  total_nodes: number;
  nodes: { box?: [number, number, number, number] }[];
}

export interface WaitOptions {
  /** Default 5000; 0 looks once. Under the stepped clock it counts the game's time. */
  timeoutMs?: number | undefined;
  signal?: AbortSignal | undefined;
}

export interface ClickOptions extends WaitOptions {
  button?: "left" | "right" | "middle" | undefined;
  double?: boolean | undefined;
}

/** Runs a command that waits inside the game. */
export async function waitIn<T>(game: Game, command: string, args: Args, options: WaitOptions) {
  const { timeoutMs = DEFAULT_WAIT_MS, signal, ...others } = options;
  refuseOthers(others, "timeoutMs or signal");
  // The wait must end first, and it counts the game's time, which can be slower than ours.
  const limits = { timeoutMs: 30_000 + 10 * timeoutMs, signal };
  return await game.call<T>(command, { ...args, timeout_ms: timeoutMs }, limits);
}

/** All but `count` and `all` wait until exactly one node matches. */
export class Locator {
  readonly game: Game;
  readonly query: Readonly<Args>;

  /** @internal */
  constructor(game: Game, query: Args) {
    this.game = game;
    this.query = query;
  }

  /**
   * Its query for `wait_for`, whose own `visible` is something to wait for.
   * @internal
   */
  get subject(): Args {
    return "visible" in this.query ? { query: this.query } : this.query;
  }

  /** In the arguments of a command, a locator is its query. */
  toJSON(): Args {
    return this.query;
  }

  /** The nodes below any of its matches that match all of `query`. */
  find(query: Query): Locator {
    return new Locator(this.game, narrowed({ within: this.query }, query));
  }

  /** Those of its own matches that match `query` too. */
  filter(query: Query): Locator {
    if ("index" in this.query) throw invalid("this locator is one match already");
    return new Locator(this.game, narrowed(this.query, query));
  }

  get first(): Locator {
    return this.nth(0);
  }

  get last(): Locator {
    return this.nth(-1);
  }

  /** From 0; negative from the end. */
  nth(index: number): Locator {
    return this.filter({ index });
  }

  /** How many match now. */
  async count(): Promise<number> {
    return (await this.#found()).total_nodes;
  }

  /** A locator for each position among the matches that there are now. */
  async all(): Promise<Locator[]> {
    const length = await this.count();
    return Array.from({ length }, (_, index) => ("index" in this.query ? this : this.nth(index)));
  }

  /** Where it is, or null for a node without a place, such as a Timer. */
  async box(options: WaitOptions = {}): Promise<Box | null> {
    await waitIn(this.game, "wait_for", { ...this.subject, one: true }, options);
    const { total_nodes, nodes } = await this.#found();
    if (total_nodes !== 1) {
      const message = "the matches changed while the box was being read";
      throw new GmcpError({ code: "COMMAND_FAILED", message });
    }
    const box = nodes[0]?.box;
    return box ? { x: box[0], y: box[1], width: box[2], height: box[3] } : null;
  }

  /** Waits until it is visible, enabled and uncovered, and clicks it. */
  async click({ button, double, ...options }: ClickOptions = {}): Promise<void> {
    await waitIn(this.game, "node_click", { ...this.query, button, double }, options);
  }

  /** Waits as `click` does, and types `text` in place of what it has. */
  async fill(text: string, options: WaitOptions = {}): Promise<void> {
    await waitIn(this.game, "node_fill", { ...this.query, value: text }, options);
  }

  /** Waits as `click` does, and moves the mouse onto it. */
  async hover(options: WaitOptions = {}): Promise<void> {
    await waitIn(this.game, "node_hover", this.query, options);
  }

  /** Drags it with the mouse, to another node or to a pixel. */
  async dragTo(to: Locator | readonly [number, number], options: WaitOptions = {}): Promise<void> {
    await waitIn(this.game, "node_drag", { ...this.query, to }, options);
  }

  /** As the game's `screenshot`, of its box. */
  async screenshot(path?: string, args: Args = {}, options: CallOptions = {}): Promise<Uint8Array> {
    return await this.game.screenshot(path, { ...this.query, ...args }, options);
  }

  /** A property, or a part of one such as "position:x". */
  async get<T = unknown>(property: string, options: WaitOptions = {}): Promise<T> {
    return await this.#onNode("node_get", { property }, options);
  }

  /** Gives the value as the node now has it. */
  async set<T = unknown>(property: string, value: unknown, options: WaitOptions = {}): Promise<T> {
    return await this.#onNode("node_set", { property, value }, options);
  }

  async call<T = unknown>(method: string, ...args: unknown[]): Promise<T> {
    return await this.#onNode("node_call", { method, args }, {});
  }

  async #onNode<T>(command: string, args: Args, options: WaitOptions): Promise<T> {
    return (await waitIn<{ value: T }>(this.game, command, { ...this.query, ...args }, options))
      .value;
  }

  async #found(): Promise<Found> {
    return await this.game.call<Found>("node_find", { ...this.query, limit: 1 });
  }
}
