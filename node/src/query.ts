/** JavaScript's ways to describe nodes and texts, as the arguments of the game's commands. */

import { invalid, refuseOthers } from "./error.js";
import type { Args } from "./game.js";

export type Text = string | RegExp;

export interface Query {
  path?: string | undefined;
  name?: string | undefined;
  /** All that a person would read on it, or a pattern that is found in that. */
  text?: Text | undefined;
  /** A part of the text. */
  contains?: Text | undefined;
  matches?: Text | undefined;
  tooltip?: string | undefined;
  group?: string | undefined;
  /** A class or a `class_name`. */
  type?: string | undefined;
  /** Properties, and the values that they have. */
  where?: Args | undefined;
  visible?: boolean | undefined;
  /** From a snapshot. */
  ref?: string | undefined;
  /** A pixel of a screenshot. */
  at?: readonly [number, number] | undefined;
  /** The nth match, from 0; negative from the end. */
  index?: number | undefined;
}

const OF_TEXT = ["text", "contains", "matches"];
const KEYS = [..."path name tooltip group type where visible ref at index".split(" "), ...OF_TEXT];

/** `base` with the keys of `query` added. */
export function narrowed(base: Args, query: Query): Args {
  const made = { ...base };
  for (const [name, given] of Object.entries(query)) {
    if (!KEYS.includes(name)) refuseOthers({ [name]: given }, KEYS.join(", "));
    if (given === undefined) continue;
    const isPattern = given instanceof RegExp;
    if (isPattern && !OF_TEXT.includes(name)) throw invalid(`${name} takes no pattern; text does`);
    // JSON would leave it out, and more nodes would match.
    if (name === "where" && Object.values(given).includes(undefined)) {
      throw invalid("a value of where is undefined", "give a value, or null for Godot's null");
    }
    const key = isPattern ? "matches" : name;
    if (key in made) throw invalid(`a locator takes one ${key}, and this has one already`);
    made[key] = isPattern ? source(given) : given;
  }
  return made;
}

/** For Godot's regular expressions, which take their flags inline. */
export function source(pattern: RegExp): string {
  const flags = pattern.flags.replace(/[^ims]/g, "");
  return (flags ? `(?${flags})` : "") + pattern.source;
}
