/** One instance: its screen, its commands as they happen, its errors and its log. */

import { ask, call, Refusal } from "gmcp/api";
import { Control } from "gmcp/control";
import { chip, empty, fill, h } from "gmcp/dom";
import { chips, holding } from "gmcp/games";
import { Preview } from "gmcp/preview";
import { gist, Record } from "gmcp/timeline";

/** @typedef {import("gmcp/api").Row} Row */

const LAST_COMMANDS = 100;
const LAST_LINES = 300;

export class GameView {
  #id;
  /** @type {Row | undefined} */
  #row;
  /** @type {{preview: Preview, control: Control} | undefined} */
  #screen;
  #record = new Record();
  #read = 0;
  #header = h("header.title");
  #left = h("div.pane");
  #ofCommands = h("h2", {}, "Commands");
  #commands = h("ol.steps.live", { tabindex: 0, "aria-label": "Commands" });
  #errors = h("div.errors");
  #log = h("pre.log", { tabindex: 0, "aria-label": "Log" });
  #right = h(
    "div.pane",
    {},
    this.#ofCommands,
    this.#commands,
    h("h2", {}, "Errors"),
    this.#errors,
    h("h2", {}, "Log"),
    this.#log,
  );
  #body = h("div.split.wide", { hidden: true }, this.#left, this.#right);
  element = h("article", {}, this.#header, this.#body);

  /** @param {string} id */
  constructor(id) {
    this.#id = id;
  }

  leave() {
    this.#screen?.control.giveBack();
    this.#screen?.preview.close();
  }

  async update() {
    /** @type {{instances: Row[], notices: string[]}} */
    const { instances, notices } = await ask("list", { instance: this.#id });
    const [row] = instances;
    if (row) this.#showLive(row);
    else await this.#showEnded();
    await Promise.all([this.#readCommands(), row && this.#readErrors(row), row && this.#readLog()]);
    return notices;
  }

  /** @param {Row} row */
  #showLive(row) {
    if (!this.#screen) {
      const preview = new Preview(row, false);
      this.#screen = { preview, control: new Control(preview) };
      this.#left.append(preview.element, this.#screen.control.element);
    }
    [this.#row, this.#body.hidden] = [row, false];
    this.#screen.control.show(row);
    fill(this.#header, h("h1", {}, row.name || row.id, chips(row)), facts(row), holding(row));
  }

  /** What was last seen of it stays. */
  async #showEnded() {
    const row = this.#row;
    if (!row) {
      const link = h("a", { href: "#/records" }, "its record");
      return fill(
        this.#header,
        empty("This game is not running", "It has ended, but ", link, " may be there."),
      );
    }
    this.leave();
    this.#screen?.preview.element.classList.add("old");
    this.#screen?.control.element.remove();
    /** @type {Row[]} */
    const others = row.slot ? (await ask("list", { instance: row.name })).instances : [];
    const next = others.find((it) => it.slot === row.slot);
    const link =
      next &&
      h("p", {}, h("a", { href: `#/game/${next.id}` }, "Go to the game that has taken its place"));
    fill(this.#header, h("h1", {}, row.name || row.id, chip("ended", "bad")), facts(row), link);
  }

  async #readCommands() {
    /** @type {{id: string, holder: string, instances: string[]}[]} */
    const records = (await ask("records")).records;
    const latest = records.find((it) => it.instances.includes(this.#id));
    if (!latest) return fill(this.#commands, h("li.note", {}, "None yet."));
    if (latest.id !== this.#record.head?.id) [this.#record, this.#read] = [new Record(), 0];
    const { text, end } = await ask("record", { id: latest.id, from: this.#read });
    this.#read = end;
    this.#record.add(text);
    const link = h("a", { href: `#/record/${latest.id}` }, `the record of ${latest.holder}`);
    fill(this.#ofCommands, "Commands", h("small", {}, link));
    const rows = this.#record.rows
      .slice(-LAST_COMMANDS)
      .map((it) => h("li", {}, gist(it, this.#record)));
    following(this.#commands, rows.length > 0 ? rows : [h("li.note", {}, "None yet.")]);
  }

  /** @param {Row} row */
  async #readErrors(row) {
    const asked = row.addon_version
      ? await orRefusal(call(row.id, "get_errors", { limit: 1000 }))
      : undefined;
    /** @type {{level: string, source: string, message: string, file: string, line: number}[] | undefined} */
    const own = asked instanceof Refusal ? undefined : asked?.data.errors;
    const known = own
      ?.filter((it) => it.level !== "warning" && it.source === "game")
      .map((it) => `${it.file}:${it.line}: ${it.message}`);
    const told = this.#record.rows.flatMap((it) => it.news).map((it) => it.text);
    const lines = [...new Set(known ?? [...(row.start_errors?.first ?? []), ...told])].slice(-20);
    const none =
      asked instanceof Refusal
        ? `They cannot be read: ${asked.message}`
        : own
          ? "None."
          : "It does not report them.";
    fill(
      this.#errors,
      lines.length > 0 ? lines.map((it) => h("p.fault", {}, it)) : h("p.note", {}, none),
    );
  }

  async #readLog() {
    const log = await orRefusal(ask("logs", { instance: this.#id, last: LAST_LINES }));
    following(this.#log, [
      log instanceof Refusal ? log.message : log.lines.join("\n") || "Nothing yet.",
    ]);
  }
}

/** @param {Row} row */
function facts({ id, project, engine, build, stepped, seed }) {
  const all = [
    id,
    project,
    engine,
    build && `build ${build.slice(0, 12)}`,
    stepped && "stepped clock",
  ];
  return h("p.facts", {}, [...all, seed != null && `seed ${seed}`].filter(Boolean).join(" · "));
}

/** @param {Promise<any>} asking */
function orRefusal(asking) {
  return asking.catch((error) => (error instanceof Refusal ? error : Promise.reject(error)));
}

/**
 * Fills a box that stays at its end, unless the reader has scrolled up.
 * @param {HTMLElement} box
 * @param {(Node | string)[]} children
 */
function following(box, children) {
  const isAtEnd = box.scrollHeight - box.scrollTop - box.clientHeight < 8;
  fill(box, children);
  if (isAtEnd) box.scrollTop = box.scrollHeight;
}
