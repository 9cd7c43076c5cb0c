/** Waits for what the game cannot look at itself, such as a file, by asking again and again. */

import { setTimeout } from "node:timers/promises";
import { inspect, isDeepStrictEqual } from "node:util";

import { GmcpError, invalid, refuseOthers } from "./error.js";
import type { Game } from "./game.js";
import { DEFAULT_WAIT_MS, type WaitOptions } from "./locator.js";

/** The time between two tries grows to this. */
const LONGEST_GAP_MS = 250;

/** Each rejects with `WAIT_TIMEOUT` and the last value seen. */
export interface PollExpectation<T> {
  /** Compares deeply. */
  toBe(value: T, options?: WaitOptions): Promise<void>;
  toBeAbove(bound: number, options?: WaitOptions): Promise<void>;
  toBeBelow(bound: number, options?: WaitOptions): Promise<void>;
  /** For a string or an array. */
  toContain(part: unknown, options?: WaitOptions): Promise<void>;
  readonly not: Omit<PollExpectation<T>, "not">;
}

/** Calls `read` until its result is as claimed. A Godot `game` runs between the calls. */
export function poll<T>(read: () => T | Promise<T>, game?: Game): PollExpectation<T> {
  if (typeof read !== "function") throw invalid("expect.poll takes a function");
  const claims = (negate: boolean) => {
    const claim =
      <W>(name: string, holds: (seen: T, wanted: W) => boolean) =>
      async (wanted: W, options: WaitOptions = {}) => {
        let seen: T | undefined;
        for await (const _ of tries(game, options)) {
          seen = await read();
          if (holds(seen, wanted) !== negate) return;
        }
        const claimed = `expect.poll(…).${negate ? "not." : ""}${name}(${inspect(wanted)})`;
        const message = `${claimed} did not come true; last seen: ${inspect(seen)}`;
        throw new GmcpError({ code: "WAIT_TIMEOUT", message });
      };
    return {
      toBe: claim<T>("toBe", isDeepStrictEqual),
      toBeAbove: claim<number>("toBeAbove", (seen, bound) => numeric(seen) > bound),
      toBeBelow: claim<number>("toBeBelow", (seen, bound) => numeric(seen) < bound),
      toContain: claim("toContain", contains),
    };
  };
  return { ...claims(false), not: claims(true) };
}

/** Yields at once, and then as time passes: the game's if there is one, or else ours. */
export async function* tries(game: Game | undefined, options: WaitOptions): AsyncGenerator<void> {
  const { timeoutMs = DEFAULT_WAIT_MS, signal, ...others } = options;
  refuseOthers(others, "timeoutMs or signal");
  const began = performance.now();
  yield;
  const figures = await game?.call<{ ticks_per_second: number }>("performance", {}, { signal });
  for (let waited = 0; waited < timeoutMs; ) {
    const gap = Math.min(waited / 2 + 10, LONGEST_GAP_MS, timeoutMs - waited);
    if (game && figures) {
      const frameMs = 1000 / figures.ticks_per_second;
      const frames = Math.max(Math.round(gap / frameMs), 1);
      await game.call("step", { frames, pause: false }, { signal });
      waited += frames * frameMs;
    } else {
      await setTimeout(gap, undefined, { signal });
      waited = performance.now() - began;
    }
    yield;
  }
}

function numeric(seen: unknown): number | bigint {
  if (typeof seen === "bigint" || (typeof seen === "number" && !Number.isNaN(seen))) return seen;
  throw invalid(`${inspect(seen)} is no number`);
}

function contains(seen: unknown, part: unknown): boolean {
  if (Array.isArray(seen)) return seen.some((it) => isDeepStrictEqual(it, part));
  if (typeof seen === "string" && typeof part === "string") return seen.includes(part);
  throw invalid(`${inspect(seen)} cannot contain ${inspect(part)}`);
}
