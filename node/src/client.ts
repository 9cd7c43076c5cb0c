/// <reference lib="esnext.disposable" preserve="true" />

import { AsyncLocalStorage } from "node:async_hooks";
import { randomUUID } from "node:crypto";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";

import { invalid, messageOf, note, refuseOthers } from "./error.js";
import { Game } from "./game.js";
import { Hold } from "./hold.js";
import { Lease } from "./lease.js";
import { Link, type LinkOptions } from "./link.js";
import type { Acquire, Grant } from "./protocol.js";

export type ClientOptions = LinkOptions;
export type Labels = Record<string, string>;
export type ErrorPolicy = "fail" | "warn" | "ignore";
export type Clock = "stepped" | "real";
export type Start = (game: Game) => unknown;

export interface AcquireOptions {
  /** An id or a name. */
  instance?: string | undefined;
  /** The game's folder. Default: the project around the working directory. */
  project?: string | undefined;
  kind?: "game" | "editor" | undefined;
  labels?: Labels | undefined;
  /** How many games; all are granted together. */
  count?: number | undefined;
  /** In place of `count`, games that differ, such as a server and two clients. */
  needs?: { count?: number; labels: Labels }[] | undefined;
  /** Named things to hold in the same grant, such as a hard-coded port. */
  resources?: string[] | undefined;
  /** The name that others see, such as the test's. */
  holder?: string | undefined;
  /** How long to wait for a turn before `BUSY`. Default: without limit. */
  waitMs?: number | undefined;
  ttlMs?: number | undefined;
  /** A folder of which each game's saves start as a copy. */
  saves?: string | undefined;
  /** Take a game whatever it was started from, in place of failing with `WRONG_BUILD`. */
  anyBuild?: boolean | undefined;
  /** What an engine error does. Default: what the game's profile says. */
  errors?: ErrorPolicy | undefined;
  /** Regular expressions, in Rust's syntax, for known errors that are to fail nothing. */
  allowErrors?: string[] | undefined;
  /** A game that has another clock or seed is restarted with these. */
  clock?: Clock | undefined;
  seed?: number | bigint | undefined;
  /** What each game goes through first: once for each slot where gmcp can fork, else every time. */
  start?: Start | undefined;
  /** The folder for the evidence of a failure. Default: a new one in the temporary folder. */
  report?: string | undefined;
  /** Cancels the wait; once granted, it cancels the calls and releases the lease. */
  signal?: AbortSignal | undefined;
}

export interface PoolOptions {
  /** The game's folder. Default: the project around the working directory. */
  project?: string | undefined;
  /** Default: "default", else the only profile, else the engine's built-in one. */
  profile?: string | undefined;
  count?: number | undefined;
  /** The pool grows to so many games while leases wait. */
  max?: number | undefined;
  clock?: Clock | undefined;
  seed?: number | bigint | undefined;
  /** On Linux, an X server for each game, so that it can take screenshots. */
  display?: "virtual" | undefined;
  /** Shows each game in a window. */
  headed?: boolean | undefined;
  signal?: AbortSignal | undefined;
}

/** What selects the games that a client has started. */
interface Own {
  project: string | undefined;
  labels: Labels;
}

export type Body<Given, T> = (given: Given) => T | Promise<T>;
/** A function, with or without options before it. */
export type Scoped<Given, T> =
  [body: Body<Given, T>] | [options: AcquireOptions, body: Body<Given, T>];

const OPTIONS =
  "instance, project, kind, labels, count, needs, resources, holder, waitMs, ttlMs, saves, " +
  "anyBuild, errors, allowErrors, clock, seed, start, report, signal";

/** The leases of the `withGame` bodies that the running code is inside. */
const enclosing = new AsyncLocalStorage<Hold[]>();
let holders = 0;
/** A pool can outlast this process, so no other has the same names. */
const startNames = new WeakMap<Start, string>();

/** One `gmcp link`, started on first use, and again if it has ended. */
export class Client implements AsyncDisposable {
  readonly #options: ClientOptions;
  #link: Link | undefined;
  #own: Own | undefined;
  /** Pools start in turn, since each needs the labels of the one before. */
  #starting: Promise<unknown> = Promise.resolve();

  constructor({ program, cwd, env, ...others }: ClientOptions = {}) {
    refuseOthers(others, "program, cwd or env");
    this.#options = { program, cwd, env };
  }

  /** Starts games for this client's later leases, and gives their names. They end with it. */
  async startPool(options: PoolOptions = {}): Promise<string[]> {
    const { project, profile, count, max, clock, seed, display, headed, ...rest } = options;
    const { signal, ...others } = rest;
    refuseOthers(others, "project, profile, count, max, clock, seed, display, headed or signal");
    const started = this.#starting.then(async () => {
      const own = { project: this.#path(project) ?? this.#own?.project, labels: this.#own?.labels };
      const params = { ...own, profile, count, max, clock, seed, display, headed };
      const link = this.#liveLink();
      const pool = await link.ask<{ labels: Labels; names: string[] }>("pool", params, signal);
      this.#own = { project: own.project, labels: pool.labels };
      return pool.names;
    });
    this.#starting = started.catch(() => {});
    return await started;
  }

  /** Prints what the pools of `startPool` have warned of, and ends their games. */
  async stopPool(): Promise<void> {
    const [labels, link] = [this.#own?.labels, this.#link];
    this.#own = undefined;
    if (!labels || !link || link.ended) return;
    const { warnings } = await link.ask<{ warnings: string[] }>("warnings", { labels });
    for (const warning of warnings) note(`warning: ${warning}`);
    await link.ask("stop", { labels, all: true, force: true });
  }

  /** Waits for a lease, which the caller must release. */
  async acquire(options: AcquireOptions = {}): Promise<Lease> {
    return (await this.#acquire(options)).lease;
  }

  /** Runs a function with a game of its own, and always releases it. */
  async withGame<T>(...args: Scoped<Game, T>): Promise<T> {
    return await this.#around(args, (lease) => lease.game);
  }

  /** The same for all the games that `count` or `needs` asks for, in the order asked. */
  async withGames<T>(...args: Scoped<Game[], T>): Promise<T> {
    return await this.#around(args, (lease) => [...lease.games]);
  }

  /** Ends the link, its leases and its games. A process that simply exits needs no such call. */
  async close(): Promise<void> {
    // The link's end stops them too, only later.
    if (this.#own) await this.stopPool().catch((error) => note(messageOf(error)));
    const link = this.#link;
    this.#link = undefined;
    await link?.close();
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.close();
  }

  async #around<Given, T>(args: Scoped<Given, T>, pick: (lease: Lease) => Given): Promise<T> {
    const [options, body] = args.length === 1 ? [{}, args[0]] : args;
    if (typeof body !== "function") throw invalid("the last argument must be a function");
    const { lease, hold } = await this.#acquire(options);
    const held = [...(enclosing.getStore() ?? []), hold];
    return await lease.around(() => enclosing.run(held, body, pick(lease)));
  }

  async #acquire(options: AcquireOptions): Promise<{ lease: Lease; hold: Hold }> {
    const { instance, project, kind, labels, count, needs, resources, ...rest } = options;
    const { holder = "node", waitMs, ttlMs, saves, anyBuild, signal, ...more } = rest;
    const { errors, allowErrors, clock, seed, start, report, ...others } = more;
    refuseOthers(others, OPTIONS);
    if (start !== undefined && typeof start !== "function")
      throw invalid("start must be a function");
    if (start && !startNames.has(start)) startNames.set(start, randomUUID());
    // Each lease has a holder of its own, so the link cannot see this deadlock coming.
    if (waitMs === undefined && enclosing.getStore()?.some((hold) => !hold.isReleased)) {
      const hint = "ask for all the games at once, with count or needs, or give waitMs";
      throw invalid("waiting for a game while holding another can deadlock", hint);
    }
    const folder = this.#path(project) ?? this.#own?.project;
    const evidence = this.#path(report) ?? join(tmpdir(), `gmcp-report-${randomUUID()}`);
    const params: Acquire = {
      ...{ instance, project: folder, kind, count, needs, resources, errors, clock, seed },
      labels: this.#own ? { ...this.#own.labels, ...labels } : labels,
      // Holders of one name would be one client, whose requests wait for each other.
      holder: `${holder} (pid ${process.pid}, #${++holders})`,
      wait_ms: waitMs,
      ttl_ms: ttlMs,
      saves: this.#path(saves),
      allow_errors: allowErrors,
      any_build: anyBuild,
      start: start && startNames.get(start),
      keep: true,
    };
    const link = this.#liveLink();
    const grant = await link.ask<Grant>("acquire", params, signal);
    grant.notices.forEach(note);
    const hold = new Hold(link, grant.lease, signal);
    const games = grant.instances.map((it) => new Game(it, hold, () => this.#liveLink(), folder));
    const lease = new Lease(hold, games, evidence);
    await lease.during(async () => {
      for (const [place, game] of games.entries()) {
        if (!start || grant.instances[place]?.started) continue;
        await start(game);
        await hold.ask("keep_start", { instance: game.id, start: params.start }, signal);
      }
    });
    return { lease, hold };
  }

  #path(path: string | undefined): string | undefined {
    return path === undefined ? undefined : resolve(this.#options.cwd ?? "", path);
  }

  #liveLink(): Link {
    if (!this.#link || this.#link.ended) this.#link = new Link(this.#options);
    return this.#link;
  }
}
