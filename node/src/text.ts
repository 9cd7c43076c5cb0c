/** Text from gmcp or a game, as a person who writes tests should read it. */

/** What would act on a terminal, or reorder a line. */
const CONTROLS = /(?![\t\n])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu;

/** The names in hints, which are those of commands and of the command line, and ours for them. */
const NAMES = new Map([
  ["node_find lists the matches", "find(…).count() counts the matches"],
  ["timeout_ms", "timeoutMs"],
  ["give an index", "use first, last or nth()"],
  ["node_find", "find()"],
  ["node_click", "click()"],
  ["node_fill", "fill()"],
  ["wait_for", "expect()"],
  ["--instance (over MCP: `instance`)", "the option instance"],
  ["--kind or --instance", "the option kind or instance"],
  ["--count or --need", "the option count or needs"],
  ["--wait (wait_ms)", "waitMs"],
  ["--any-build", "anyBuild"],
  ["with --project", "with the option project"],
  ["`project_path`", "the option project"],
  ["pass one as `instance`", "name one with the option profile"],
  ["`gmcp run --display virtual`", 'startPool({ display: "virtual" })'],
]);
const ANY_NAME = [...NAMES.keys()].join("|").replace(/[()]/g, "\\$&");
// A quoted command line is matched as a whole, so that it keeps its own flags.
const NAME = new RegExp(`(?<![\\w-])(?:${ANY_NAME})(?![\\w-])|\`gmcp [^\`]*\``, "g");

/** With its control characters spelt out, but for tabs and line ends. */
export function printable(text: string): string {
  return text.replace(CONTROLS, (it) => `\\u{${it.charCodeAt(0).toString(16)}}`);
}

/** All but gmcp's own advice is the game's text, which stays as it is. */
export function rewordFault(line: string): string {
  return line.replace("that ends it with expect_exit", "that ends it with expectExit");
}

export function reword(hint: string): string {
  return hint.replace(NAME, (name) => NAMES.get(name) ?? name);
}
