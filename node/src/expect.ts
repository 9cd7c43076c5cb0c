import { mkdir, readFile, writeFile } from "node:fs/promises";
import { dirname } from "node:path";

import { GmcpError, invalid, messageOf } from "./error.js";
import { type Args, Game } from "./game.js";
import { Locator, type WaitOptions, waitIn } from "./locator.js";
import { poll, tries } from "./poll.js";
import { source, type Text } from "./query.js";

/** What differs from one run of a game to the next, or with a font. */
const REFS_AND_BOXES = / \[(?:ref=\w+|box=[-\d,]+)\]/g;

export interface ResultOptions extends WaitOptions {
  args?: unknown[] | undefined;
}

export interface SnapshotOptions extends WaitOptions {
  /** Only what is below this node. */
  path?: string | undefined;
  /** Write the baseline if it is missing or does not match. */
  update?: boolean | undefined;
}

/**
 * Each waits inside the game, and rejects with `WAIT_TIMEOUT` and the last value seen. One about a
 * text or a value needs exactly one match that has it, and so does its `not` form.
 */
export interface Expectation {
  /** At least one node matches. */
  toExist(options?: WaitOptions): Promise<void>;
  /** Exactly one match is shown, on screen and not transparent. */
  toBeVisible(options?: WaitOptions): Promise<void>;
  /** No match is visible, or nothing matches. */
  toBeHidden(options?: WaitOptions): Promise<void>;
  toHaveText(text: Text, options?: WaitOptions): Promise<void>;
  toContainText(text: Text, options?: WaitOptions): Promise<void>;
  /** `value` may be a pattern, or come from `expect.above`, `below`, `between` or `containing`. */
  toHave(property: string, value: unknown, options?: WaitOptions): Promise<void>;
  /** The same for the result of a method, which is called at each look. */
  toReturn(method: string, value: unknown, options?: ResultOptions): Promise<void>;
  toHaveCount(count: number, options?: WaitOptions): Promise<void>;
  readonly not: Omit<Expectation, "not">;
}

export interface GameExpectation {
  /** Waits until the snapshot, without refs and boxes, is the text of this file. */
  toMatchSnapshot(file: string, options?: SnapshotOptions): Promise<void>;
}

/** Stands in the place of a value, where a plain object would be one. */
export class Comparison {
  readonly tests: Args;

  /** @internal */
  constructor(tests: Args) {
    this.tests = tests;
  }
}

export function expect(locator: Locator): Expectation;
export function expect(game: Game): GameExpectation;
export function expect(subject: Locator | Game): Expectation | GameExpectation {
  if (subject instanceof Locator) return { ...claims(subject, false), not: claims(subject, true) };
  if (subject instanceof Game) {
    return { toMatchSnapshot: (file, options = {}) => matchSnapshot(subject, file, options) };
  }
  throw invalid("expect takes a locator or a game", "use node:assert or expect.poll for values");
}
expect.poll = poll;
expect.above = (above: number): Comparison => new Comparison({ above });
expect.below = (below: number): Comparison => new Comparison({ below });
expect.between = (above: number, below: number): Comparison => new Comparison({ above, below });
expect.containing = (part: unknown): Comparison => new Comparison(test("value_contains", part));

function claims(locator: Locator, negate: boolean): Omit<Expectation, "not"> {
  const until = async (condition: Args, options: WaitOptions = {}) => {
    // JSON would leave it out, and the weaker condition that remains would pass.
    if (Object.values(condition).includes(undefined)) {
      throw invalid("what is expected is undefined", "give a value, or null for Godot's null");
    }
    const args = { ...locator.subject, ...condition, ...(negate && { negate }) };
    await waitIn(locator.game, "wait_for", args, options);
  };
  return {
    toExist: (options) => until({}, options),
    toBeVisible: (options) => until({ visible: true, one: !negate }, options),
    toBeHidden: (options) => until({ visible: false }, options),
    toHaveText: (text, options) => until(test("has_text", text), options),
    toContainText: (text, options) => until(test("value_contains", text), options),
    toHave: (property, value, options) => until({ property, ...test("equals", value) }, options),
    toReturn: (method, value, { args = [], ...options } = {}) =>
      until({ method, args, ...test("equals", value) }, options),
    toHaveCount: (count, options) => until({ count }, options),
  };
}

function test(key: string, wanted: unknown): Args {
  if (wanted instanceof Comparison) return wanted.tests;
  return wanted instanceof RegExp ? { value_matches: source(wanted) } : { [key]: wanted };
}

async function matchSnapshot(game: Game, file: string, options: SnapshotOptions): Promise<void> {
  const { path, update, ...wait } = options;
  const baseline = await readBaseline(file);
  let text = "";
  for await (const _ of tries(game, wait)) {
    text = `${(await game.snapshot({ path })).replace(REFS_AND_BOXES, "")}\n`;
    if (text === baseline) return;
    if (baseline === undefined) break;
  }
  if (update) {
    await mkdir(dirname(file), { recursive: true });
    return await writeFile(file, text);
  }
  const fault = baseline === undefined ? "does not exist" : "differs";
  const message = `the baseline ${file} ${fault}; last seen:\n${text}`;
  const hint = "if that is right, give the option update";
  throw new GmcpError({ code: "WAIT_TIMEOUT", message, hint });
}

async function readBaseline(file: string): Promise<string | undefined> {
  try {
    return (await readFile(file, "utf8")).replaceAll("\r\n", "\n");
  } catch (cause) {
    if ((cause as NodeJS.ErrnoException).code === "ENOENT") return undefined;
    const message = `cannot read ${file}: ${messageOf(cause)}`;
    throw new GmcpError({ code: "IO_ERROR", message }, { cause });
  }
}
