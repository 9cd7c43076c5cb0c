/** A snapshot as a drawing: each thing in its box, for a game that draws nothing itself. */

import { h } from "gmcp/dom";

/** @typedef {{text: string, size?: [number, number]}} Screen */
/** @typedef {{role: string, name: string, line: string, box: number[]}} Thing */

const LINE = /^\s*- (\S+) (".*?(?<!\\)"|[^[]*?) ?\[.*?\bbox=(-?\d+),(-?\d+),(\d+),(\d+)\]/;
const KINDS = new Map([
  ["actor", "actor"],
  ["text", "words"],
  ["window", "frame"],
  ["dialog", "frame"],
]);

/** @param {Screen} screen */
export function drawing(screen) {
  const things = screen.text.split("\n").flatMap(thingOf);
  const [width = 1152, height = 648] = screen.size ?? [];
  // The ground and a panel must not hide what is on them.
  const area = (/** @type {Thing} */ { box: [, , across = 0, down = 0] }) => across * down;
  things.sort((a, b) => area(b) - area(a));
  return h(
    "svg.drawing",
    { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": "The game's screen" },
    h("rect.ground", { width, height }),
    things.map((thing) => draw(thing, Math.max(width, height))),
  );
}

/**
 * Whether the snapshot's limit has left out something that would be drawn.
 * @param {Screen} screen
 */
export function isCut({ text }) {
  return /^\(\d+ more:/m.test(text.replace(/^actions:$.*/ms, ""));
}

/**
 * @param {string} line
 * @returns {Thing[]}
 */
function thingOf(line) {
  const [, role, name, ...box] = LINE.exec(line) ?? [];
  if (role === undefined) return [];
  const words = (name ?? "").replace(/^"|"$/g, "").replaceAll("\\n", " ").replaceAll('\\"', '"');
  return [{ role, name: words, line: line.trim(), box: box.map(Number) }];
}

/**
 * @param {Thing} thing
 * @param {number} scale The longer side of the screen.
 */
function draw({ role, name, line, box: [x = 0, y = 0, width = 0, height = 0] }, scale) {
  const kind = KINDS.get(role) ?? "control";
  // As large as fits the box, in as many lines as that takes.
  const fitting = Math.sqrt((width * height) / (0.75 * Math.max(name.length, 1)));
  const largest = Math.min(height * 0.7, scale / (kind === "actor" ? 60 : 28));
  const size = Math.max(Math.min(fitting, largest), scale / 130);
  const lines = wrap(name, Math.max(Math.floor(width / (size * 0.55)), 2));
  lines.length = Math.min(lines.length, Math.max(Math.floor(height / (size * 1.15)), 1));
  const top = y + (kind === "frame" ? size : (height - (lines.length - 1) * size * 1.15) / 2);
  return h(
    `g.${kind}`,
    { opacity: line.includes("[disabled]") ? 0.45 : null },
    h("title", {}, line),
    width + height > 0
      ? h("rect", { x, y, width, height, rx: scale / 250 })
      : h("circle", { cx: x, cy: y, r: scale / 200 }),
    lines.map((text, at) =>
      h("text", { x: x + width / 2, y: top + at * size * 1.15, "font-size": size }, text),
    ),
  );
}

/**
 * @param {string} text
 * @param {number} columns
 */
function wrap(text, columns) {
  return text.match(new RegExp(`\\S.{0,${columns - 1}}(?=\\s|$)|\\S{1,${columns}}`, "g")) ?? [];
}
