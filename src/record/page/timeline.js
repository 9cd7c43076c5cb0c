/** One record: its steps in a list, and beside that the chosen one with what was on screen. */

import { chip, counted, empty, fill, h, lastPart, verdictChip } from "gmcp/dom";
import { drawing, isCut } from "gmcp/screen";

/** @typedef {import("gmcp/screen").Screen} Screen */
/** @typedef {{index: number, text: string, count: number}} Episode */
/**
 * @typedef {object} Step
 * @property {number} seat
 * @property {number} at
 * @property {number} took_ms
 * @property {string} command
 * @property {object | null} args
 * @property {boolean} [mutation]
 * @property {any} [data]
 * @property {string} [digest]
 * @property {{code: string, message: string, hint?: string}} [error]
 * @property {Episode[]} [logged]
 * @property {{frames: [number, number], screen?: Screen, args?: object}} [trace]
 */
/**
 * @typedef {object} Game
 * @property {number} seat
 * @property {string} id
 * @property {string} name
 * @property {string} [project]
 * @property {string} [engine]
 * @property {string} [build]
 * @property {boolean} stepped
 * @property {number} [seed]
 */
/** @typedef {{step: Step, news: Episode[], screen?: Screen, seenAt?: number}} Row */

/** A list of more would make the page slow. The slider and the keys reach the rest. */
const SHOWN_AT_ONCE = 2000;

/** What has been read of a record. */
export class Record {
  /** @type {{id: string, holder: string, at: number} | undefined} */
  head;
  /** @type {Game[]} */
  games = [];
  /** @type {Row[]} */
  rows = [];
  /** @type {{failed: boolean, failures: string[], warnings: string[]}[]} */
  verdicts = [];
  isWhole = true;
  /** @type {Map<number, {screen?: Screen, seenAt?: number, error: number}>} */
  #seats = new Map();

  /** @param {string} text Whole lines. */
  add(text) {
    for (const line of text.split("\n").filter(Boolean)) {
      try {
        this.#take(JSON.parse(line));
      } catch {
        this.isWhole = false;
      }
    }
  }

  /** @param {any} line */
  #take({ record, game, step, verdict, cut }) {
    this.head ??= record;
    this.isWhole &&= !cut;
    if (verdict) this.verdicts.push(verdict);
    if (game && this.games[game.seat]) {
      const at = this.rows.at(-1)?.step.at ?? this.head?.at ?? 0;
      const restart = { seat: game.seat, at, took_ms: 0, command: "restart", mutation: true };
      this.#seats.delete(game.seat);
      this.#addStep({ ...restart, args: {} });
    } else if (game) this.games[game.seat] = game;
    if (step) this.#addStep(step);
  }

  /** @param {Step} step */
  #addStep(step) {
    const seat = this.#seats.get(step.seat) ?? { error: -1 };
    const news = (step.logged ?? []).filter((it) => it.index > seat.error);
    const isWhole = step.command === "snapshot" && !(step.args && "path" in step.args);
    const read = isWhole && step.data?.text && { text: step.data.text, size: seat.screen?.size };
    const screen = step.trace?.screen ?? read;
    if (screen) Object.assign(seat, { screen, seenAt: this.rows.length });
    seat.error = Math.max(seat.error, ...news.map((it) => it.index));
    this.#seats.set(step.seat, seat);
    this.rows.push({ step, news, screen: seat.screen, seenAt: seat.seenAt });
  }
}

/**
 * A step in one line.
 * @param {Row} row
 * @param {Record} record
 */
export function gist({ step, news }, record) {
  const args = Object.entries(step.trace?.args ?? step.args ?? {});
  const words = args.filter(([key]) => key !== "timeout_ms");
  const said = words.map(([key, value]) => `${key}=${JSON.stringify(value)}`).join(" ");
  return [
    h("time", {}, `${Math.max(0, step.at - (record.head?.at ?? 0)).toFixed(2)} s`),
    record.games.length > 1 && chip(record.games[step.seat]?.name ?? "?"),
    h(step.mutation ? "b" : "span.read", {}, step.command),
    h("span.args", {}, said.slice(0, 300)),
    !!step.error && chip(step.error.code, "bad"),
    news.length > 0 && chip(counted(news.length, "error"), "bad"),
  ];
}

export class Timeline {
  record = new Record();
  #header = h("header.title");
  #list = h("ol.steps", { role: "listbox", tabindex: 0, "aria-label": "Steps" });
  #detail = h("section.detail", { "aria-label": "The chosen step" });
  #slider = h("input", { type: "range", min: 0, "aria-label": "Step" });
  #body = h("div.split", {}, h("div.pane", {}, this.#slider, this.#list), this.#detail);
  #none = empty("No commands", "Its holder sent none through gmcp.");
  element = h("article.timeline", {}, this.#header, this.#body, this.#none);
  #chosen = -1;
  /** The place of the first that is listed. */
  #first = 0;

  constructor() {
    this.#list.addEventListener("keydown", (event) => {
      const by = { ArrowUp: -1, ArrowDown: 1, PageUp: -10, PageDown: 10, Home: -1e9, End: 1e9 };
      const move = Object.entries(by).find(([key]) => key === event.key)?.[1];
      if (move === undefined) return;
      event.preventDefault();
      this.#choose(this.#chosen + move);
    });
    this.#slider.addEventListener("input", () => this.#choose(Number(this.#range.value)));
  }

  get #range() {
    return /** @type {HTMLInputElement} */ (this.#slider);
  }

  /** @param {string} text More of its lines. */
  add(text) {
    const { rows } = this.record;
    const follows = this.#chosen === rows.length - 1;
    this.record.add(text);
    fill(this.#header, this.#title());
    [this.#body.hidden, this.#none.hidden] = [rows.length === 0, rows.length > 0];
    this.#range.max = String(rows.length - 1);
    if (text) this.#choose(follows ? rows.length - 1 : this.#chosen);
  }

  #title() {
    const { head, games, rows, verdicts, isWhole } = this.record;
    const [game] = games;
    const verdict = verdicts.some((it) => it.failed) ? "failed" : verdicts[0] && "passed";
    const facts = [
      games.map((it) => it.name).join(", "),
      lastPart(game?.project),
      game?.engine,
      game?.build && `build ${game.build.slice(0, 12)}`,
      game?.stepped ? "stepped clock" : "real clock",
      game?.seed != null && `seed ${game.seed}`,
      counted(rows.length, "command"),
      head && new Date(head.at * 1000).toLocaleString(),
    ];
    return [
      h("h1", {}, head?.holder, verdictChip(verdict), !isWhole && chip("not whole", "warn")),
      h("p.facts", {}, [...new Set(facts)].filter(Boolean).join(" · ")),
      h("p.facts", {}, h("code", {}, `gmcp replay ${head?.id}`), " runs it again."),
      ...verdicts.flatMap((it) => it.failures).map((line) => h("p.fault", {}, line)),
      ...verdicts.flatMap((it) => it.warnings).map((line) => h("p.fault.mild", {}, line)),
    ];
  }

  /** @param {number} wanted */
  #choose(wanted) {
    const { rows } = this.record;
    const place = Math.max(0, Math.min(wanted, rows.length - 1));
    const row = rows[place];
    if (!row) return;
    this.#list.querySelector('[aria-selected="true"]')?.setAttribute("aria-selected", "false");
    this.#listAround(place);
    const item = this.#list.children[place - this.#first];
    item?.setAttribute("aria-selected", "true");
    this.#list.setAttribute("aria-activedescendant", `step-${place}`);
    requestAnimationFrame(() => reveal(this.#list, item));
    [this.#chosen, this.#range.value] = [place, String(place)];
    fill(this.#detail, details(row, place));
  }

  /** @param {number} place */
  #listAround(place) {
    const first = place - (place % SHOWN_AT_ONCE);
    if (first !== this.#first) this.#list.replaceChildren();
    this.#first = first;
    const from = first + this.#list.children.length;
    const more = this.record.rows.slice(from, first + SHOWN_AT_ONCE).map((row, after) => {
      const [id, click] = [`step-${from + after}`, () => this.#choose(from + after)];
      return h(
        "li",
        { id, click, role: "option", "aria-selected": "false" },
        gist(row, this.record),
      );
    });
    this.#list.append(...more);
  }
}

/**
 * Scrolls the list alone, and not the page.
 * @param {HTMLElement} list
 * @param {Element | undefined} item
 */
function reveal(list, item) {
  const [frame, own] = [list.getBoundingClientRect(), item?.getBoundingClientRect()];
  if (own) list.scrollTop += Math.min(own.top - frame.top, Math.max(own.bottom - frame.bottom, 0));
}

/**
 * @param {Row} row
 * @param {number} place
 */
function details({ step, news, screen, seenAt }, place) {
  const [began, ended] = step.trace?.frames ?? [];
  const frames =
    began !== undefined && (began === ended ? `frame ${began}` : `frames ${began} to ${ended}`);
  const json = (/** @type {unknown} */ value) =>
    h("pre", {}, JSON.stringify(value ?? null, null, 2));
  const tooLarge = h("p.facts", {}, "It was too large to keep.");
  // A snapshot is easier to read as lines than as a string.
  const key = ["text", "snapshot"].find((it) => typeof step.data?.[it] === "string");
  const { [key ?? ""]: lines, ...rest } = key ? step.data : {};
  const answer = key
    ? [Object.keys(rest).length > 0 && json(rest), h("pre", {}, lines)]
    : json(step.data);
  return [
    h("h2", {}, `${place + 1}. ${step.command}`),
    h("p.facts", {}, [frames, `${step.took_ms} ms`].filter(Boolean).join(" · ")),
    step.error && h("p.fault", {}, `${step.error.code}: ${step.error.message}`),
    ...news.map((it) => h("p.fault", {}, it.text)),
    screen &&
      h(
        "figure",
        {},
        h("div.stage", {}, drawing(screen)),
        h(
          "figcaption",
          {},
          `${isCut(screen) ? "Part of the" : "The"} screen after step ${(seenAt ?? 0) + 1}`,
        ),
      ),
    h(
      "div.exchange",
      {},
      h("div.pane", {}, h("h3", {}, "Arguments"), json(step.args)),
      !step.error && h("div.pane", {}, h("h3", {}, "Answer"), step.digest ? tooLarge : answer),
    ),
    screen && h("details", {}, h("summary", {}, "The screen as text"), h("pre", {}, screen.text)),
  ];
}
