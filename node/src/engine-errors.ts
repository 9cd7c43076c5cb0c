/** What the engine logged under a lease, and what that does to its holder. */

import { GmcpError, messageOf, note } from "./error.js";
import type { Game } from "./game.js";

const SHOWN = 10;
export const NEEDED_FOR_ERRORS =
  "that takes Godot 4.5 or later, with the addon of `gmcp init godot`";

export type ErrorPolicy = "fail" | "warn" | "ignore";

export interface EngineError {
  level: "error" | "script" | "shader";
  message: string;
  function: string;
  file: string;
  line: number;
  stack: unknown[];
  during: "start" | "reset" | "play";
}

/** Prints what is only to be warned of, and returns what fails the holder, if anything does. */
export async function judge(game: Game, policy: ErrorPolicy): Promise<string | undefined> {
  if (policy === "ignore") return undefined;
  let report: string;
  try {
    const errors = await game.errors();
    if (errors.length === 0) return undefined;
    report = summary(game, errors);
  } catch (error) {
    // The release reports a loss, under its own code.
    if (error instanceof GmcpError && error.code === "LEASE_LOST") return undefined;
    report = `the errors of ${nameOf(game)} cannot be read: ${messageOf(error)}`;
  }
  if (policy === "fail") return report;
  note(`warning: ${report}`);
  return undefined;
}

function nameOf({ name, host }: Game): string {
  return host ? `${name} on ${host}` : name;
}

/** An error in `_process` comes in every frame, so each is shown once, with its count. */
function summary(game: Game, errors: EngineError[]): string {
  const counts = new Map<string, number>();
  for (const { file, line, message, during } of errors) {
    const place = file ? `${file}:${line}: ` : "";
    const text = `${place}${message}${during === "play" ? "" : ` (during ${during})`}`;
    counts.set(text, (counts.get(text) ?? 0) + 1);
  }
  const lines = [...counts].map(([text, count]) => (count > 1 ? `${text} (${count} times)` : text));
  if (lines.length > SHOWN) lines.splice(SHOWN, Infinity, `and ${lines.length - SHOWN} more`);
  const total = errors.length === 1 ? "an error" : `${errors.length} errors`;
  return [`${nameOf(game)} logged ${total}:`, ...lines].join("\n  ");
}
