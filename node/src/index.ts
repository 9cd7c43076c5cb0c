/**
 * Lease games from gmcp and drive them. A `Client` owns a `gmcp link` process and acquires a
 * `Lease` of `Game`s; a `Locator` names nodes in one. The functions here share one client.
 */

import { type AcquireOptions, Client, type PoolOptions, type Scoped } from "./client.js";
import type { Game } from "./game.js";
import type { Lease } from "./lease.js";

export type {
  AcquireOptions,
  ClientOptions,
  Clock,
  ErrorPolicy,
  Labels,
  PoolOptions,
  Start,
} from "./client.js";
export { Client } from "./client.js";
export { GmcpError } from "./error.js";
export type {
  Comparison,
  Expectation,
  GameExpectation,
  ResultOptions,
  SnapshotOptions,
} from "./expect.js";
export { expect } from "./expect.js";
export type {
  Acted,
  ActOptions,
  Args,
  CallOptions,
  EngineError,
  Frames,
  Game,
  RestartOptions,
} from "./game.js";
export type { Lease } from "./lease.js";
export type { Box, ClickOptions, Locator, WaitOptions } from "./locator.js";
export type { PollExpectation } from "./poll.js";
export type { Query, Text } from "./query.js";

const shared = new Client();

/** Starts games for this process's later leases, and gives their names. They end with it. */
export function startPool(options?: PoolOptions): Promise<string[]> {
  return shared.startPool(options);
}

/** Prints what the pools of `startPool` have warned of, and ends their games. */
export function stopPool(): Promise<void> {
  return shared.stopPool();
}

/** Waits for a lease, which the caller must release, as `await using` does. */
export function acquire(options?: AcquireOptions): Promise<Lease> {
  return shared.acquire(options);
}

/** Runs a function with a game of its own, and always releases it. */
export function withGame<T>(...args: Scoped<Game, T>): Promise<T> {
  return shared.withGame(...args);
}

/** The same for all the games that `count` or `needs` asks for, in the order asked. */
export function withGames<T>(...args: Scoped<Game[], T>): Promise<T> {
  return shared.withGames(...args);
}
