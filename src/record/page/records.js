/** The list of records, and one of them. */

import { ask, Refusal } from "gmcp/api";
import { empty, fill, h, lastPart, span, verdictChip } from "gmcp/dom";
import { Timeline } from "gmcp/timeline";

/**
 * @typedef {object} Summary
 * @property {string} id
 * @property {string} holder
 * @property {number} commands
 * @property {string | null} verdict
 * @property {number} until
 * @property {string} name
 * @property {string | null} project
 * @property {string} [host]
 */

const SHOWN = 200;
const COLUMNS = ["Holder", "Verdict", "Commands", "Game", "Project", "Age"];

/** @returns {import("gmcp/api").View} */
export function recordsView() {
  /** @type {Summary[]} */
  let all = [];
  const attributes = {
    type: "search",
    placeholder: "Filter, such as “failed”",
    "aria-label": "Filter",
  };
  const filter = /** @type {HTMLInputElement} */ (
    h("input", { ...attributes, input: () => show() })
  );
  const [rows, note] = [h("tbody"), h("div")];
  const table = h(
    "table",
    {},
    h(
      "thead",
      {},
      h(
        "tr",
        {},
        COLUMNS.map((it) => h("th", {}, it)),
      ),
    ),
    rows,
  );

  function show() {
    const words = filter.value.toLowerCase().split(" ");
    const text = (/** @type {Summary} */ it) =>
      [it.id, it.holder, it.verdict, it.name, it.project].join(" ");
    const found = all.filter((it) => words.every((word) => text(it).toLowerCase().includes(word)));
    // A link that has the focus is not replaced under it.
    if (!rows.contains(document.activeElement)) fill(rows, found.slice(0, SHOWN).map(row));
    table.hidden = found.length === 0;
    fill(
      note,
      all.length === 0 &&
        empty(
          "No records yet",
          "Each test, agent and ",
          h("code", {}, "gmcp call"),
          " leaves one.",
        ),
      all.length > 0 && found.length === 0 && h("p.note", {}, "None matches."),
      found.length > SHOWN && h("p.note", {}, `${found.length - SHOWN} older ones are left out.`),
    );
  }

  async function update() {
    const { records, notices } = await ask("records");
    all = records;
    show();
    return notices;
  }
  return { element: h("div", {}, h("div.summary", {}, filter), table, note), update };
}

/** @param {Summary} record */
function row({ id, holder, verdict, commands, name, project, host, until }) {
  const link = h("a", { href: `#/record/${id}` }, holder);
  const age = span(Date.now() / 1000 - until);
  const cells = [
    link,
    verdictChip(verdict),
    commands,
    host ? `${name} on ${host}` : name,
    lastPart(project),
    age,
  ];
  return h(
    "tr",
    {},
    cells.map((cell) => h("td", {}, cell)),
  );
}

/**
 * @param {string} id
 * @returns {import("gmcp/api").View}
 */
export function recordView(id) {
  const [timeline, element] = [new Timeline(), h("div")];
  let from = 0;

  async function update() {
    try {
      const { text, end } = await ask("record", { id, from });
      if (from === 0) element.replaceChildren(timeline.element);
      from = end;
      timeline.add(text);
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      // One that has been swept meanwhile stays on the page.
      if (from === 0) fill(element, empty("This record is not there", error.message));
    }
    return undefined;
  }
  return { element, update };
}
