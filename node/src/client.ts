/// <reference lib="esnext.disposable" preserve="true" />

import { AsyncLocalStorage } from "node:async_hooks";
import { resolve } from "node:path";

import { type ErrorPolicy, NEEDED_FOR_ERRORS } from "./engine-errors.js";
import { invalid, note, refuseOthers } from "./error.js";
import { Game } from "./game.js";
import { Hold } from "./hold.js";
import { Lease } from "./lease.js";
import { Link, type LinkOptions } from "./link.js";
import type { Acquire, Grant } from "./protocol.js";

export type ClientOptions = LinkOptions;
export type Labels = Record<string, string>;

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
  /** Cancels the wait; once granted, it cancels the calls and releases the lease. */
  signal?: AbortSignal | undefined;
}

export type Body<Given, T> = (given: Given) => T | Promise<T>;
/** A function, with or without options before it. */
export type Scoped<Given, T> =
  [body: Body<Given, T>] | [options: AcquireOptions, body: Body<Given, T>];

const OPTIONS =
  "instance, project, kind, labels, count, needs, resources, holder, waitMs, ttlMs, saves, " +
  "anyBuild, errors, signal";

/** The leases of the `withGame` bodies that the running code is inside. */
const enclosing = new AsyncLocalStorage<Hold[]>();
let holders = 0;

/** One `gmcp link`, started on first use, and again if it has ended. */
export class Client implements AsyncDisposable {
  readonly #options: ClientOptions;
  #link: Link | undefined;

  constructor({ program, cwd, env, ...others }: ClientOptions = {}) {
    refuseOthers(others, "program, cwd or env");
    this.#options = { program, cwd, env };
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

  /** Ends the link, and so its leases. A process that simply exits needs no such call. */
  async close(): Promise<void> {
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
    const { holder = "node", waitMs, ttlMs, saves, anyBuild, errors, signal, ...others } = rest;
    refuseOthers(others, OPTIONS);
    if (errors !== undefined && !["fail", "warn", "ignore"].includes(errors)) {
      throw invalid(`errors is "fail", "warn" or "ignore", not "${errors}"`);
    }
    // Each lease has a holder of its own, so the link cannot see this deadlock coming.
    if (waitMs === undefined && enclosing.getStore()?.some((hold) => !hold.isReleased)) {
      const hint = "ask for all the games at once, with count or needs, or give waitMs";
      throw invalid("waiting for a game while holding another can deadlock", hint);
    }
    const folder = project === undefined ? undefined : resolve(this.#options.cwd ?? "", project);
    const params: Acquire = {
      ...{ instance, project: folder, kind, labels, count, needs, resources },
      // Holders of one name would be one client, whose requests wait for each other.
      holder: `${holder} (pid ${process.pid}, #${++holders})`,
      wait_ms: waitMs,
      ttl_ms: ttlMs,
      saves: saves === undefined ? undefined : resolve(this.#options.cwd ?? "", saves),
      any_build: anyBuild,
      keep: true,
    };
    const link = this.#liveLink();
    const grant = await link.ask<Grant>("acquire", params, signal);
    grant.notices.forEach(note);
    const hold = new Hold(link, grant.lease, signal);
    const unable = grant.instances.find((granted) => !granted.errors);
    if (errors === "fail" && unable) {
      await hold.release();
      throw invalid(
        `errors is "fail", but ${unable.name} cannot report its errors`,
        NEEDED_FOR_ERRORS,
      );
    }
    const policies = new Map<Game, ErrorPolicy>();
    for (const granted of grant.instances) {
      const game = new Game(granted, hold, () => this.#liveLink(), folder);
      policies.set(game, granted.errors ? (errors ?? granted.errors) : "ignore");
    }
    // A game charges errors to a lease from its first request. A failure comes again at the end.
    await Promise.allSettled([...policies.keys()].map((game) => game.errors()));
    return { lease: new Lease(hold, policies), hold };
  }

  #liveLink(): Link {
    if (!this.#link || this.#link.ended) this.#link = new Link(this.#options);
    return this.#link;
  }
}
