/** Every instance as a tile, by project and worktree, with whatever else goes on. */

import { ask } from "gmcp/api";
import { arrange, chip, counted, empty, fill, h, lastPart, span } from "gmcp/dom";
import { Preview } from "gmcp/preview";

/** @typedef {import("gmcp/api").Row} Row */
/** @typedef {{name: string, project?: string, job: boolean, spare: boolean, failure?: string, host?: string}} Vacancy */
/** @typedef {{name: string, lease: import("gmcp/api").Holding, host?: string}} Resource */

/** @type {Record<string, "good" | "busy" | "warn" | "bad">} */
const TONES = { free: "good", leased: "busy", busy: "busy", resetting: "warn" };

/** @param {Row} row */
export function chips(row) {
  return [
    chip(row.state, TONES[row.state] ?? "bad"),
    !!row.broken && chip("broken", "bad"),
    !!row.stale && chip("stale", "warn"),
    row.kind !== "game" && chip(row.kind),
    !!row.pool && chip("pool"),
    !!row.private && chip("private"),
    !!row.host && chip(row.host),
  ];
}

/** @param {Row} row */
export function holding({ lease, mutation, queue = [] }) {
  const idle = "idle, so the next to ask gets it";
  const left = lease && (lease.left_ms > 0 ? `${span(lease.left_ms / 1000)} left` : idle);
  const waiting = queue.slice(0, 8).map((it) => it.holder);
  return [
    lease
      ? h(
          "p.holder",
          {},
          h("b", {}, lease.holder),
          h("span", {}, [mutation?.command, left].filter(Boolean).join(" · ")),
        )
      : h("p.holder", {}, h("span", {}, "Nobody holds it")),
    queue.length > 0 && h("p.queue", {}, `${queue.length} waiting: ${waiting.join(", ")}`),
  ];
}

class Tile {
  #facts = h("div.about");

  /** @param {Row} row */
  constructor(row) {
    this.preview = new Preview(row, true);
    this.element = h("a.tile", { href: `#/game/${row.id}` }, this.preview.element, this.#facts);
  }

  /** @param {Row} row */
  show(row) {
    fill(
      this.#facts,
      h("h3", {}, h("span.name", {}, row.name || row.id), chips(row)),
      holding(row),
    );
    return this.element;
  }
}

/** One checkout's instances, and its slots that have none. */
class Group {
  #title = h("h2");
  #vacancies = h("p.vacancies");
  #tiles = h("div.tiles");
  element = h("section.group", {}, this.#title, this.#vacancies, this.#tiles);

  /**
   * @param {string} project
   * @param {string | undefined} repository
   * @param {HTMLElement[]} tiles
   * @param {Vacancy[]} vacancies
   */
  show(project, repository, tiles, vacancies) {
    const [name, of] = [lastPart(project) || "No project", lastPart(repository)];
    fill(
      this.#title,
      of && of !== name && h("span.of", {}, `${of} / `),
      name,
      h("small", { title: project }, project),
    );
    const spares = vacancies.filter((it) => it.spare && !it.failure).length;
    const others = vacancies.filter((it) => !it.spare || it.failure);
    fill(this.#vacancies, others.map(vacancyChip), spares > 0 && chip(`${spares} more on demand`));
    arrange(this.#tiles, tiles);
    this.element.style.setProperty("--tiles", String(tiles.length || 1));
    return this.element;
  }
}

/** @param {Vacancy} vacancy */
function vacancyChip({ name, job, failure, host }) {
  const where = host ? ` on ${host}` : "";
  if (failure) return chip(`${name}${where}: ${failure}`, "bad");
  return chip(job ? `${name}ing${where}` : `launching ${name}${where}`, "busy");
}

/** @param {Resource} resource */
function resourceChip({ name, lease, host }) {
  return chip(`${name}${host ? ` on ${host}` : ""}: held by ${lease.holder}`, "busy");
}

/** @returns {import("gmcp/api").View} */
export function gamesView() {
  /** @type {Map<string, Tile>} */
  const tiles = new Map();
  /** @type {Map<string, Group>} */
  const groups = new Map();
  const [summary, body] = [h("div.summary"), h("div.groups")];
  const none = empty(
    "Nothing is running",
    "Start a game with ",
    h("code", {}, "gmcp run"),
    ", run your tests, or let an agent connect. It appears here by itself.",
  );

  async function update() {
    const [list, machine] = await Promise.all([ask("list"), ask("machine")]);
    /** @type {[Row[], Vacancy[], Record<string, string>]} */
    const [rows, vacancies, repositories] = [
      list.instances,
      machine.vacancies,
      machine.repositories,
    ];
    const live = new Set(rows.map((row) => row.id));
    for (const [id, tile] of tiles) if (!live.has(id) && tiles.delete(id)) tile.preview.close();
    rows.sort(
      (a, b) => a.name.localeCompare(b.name, "en", { numeric: true }) || a.id.localeCompare(b.id),
    );
    const key = (/** @type {string} */ project) =>
      `${repositories[project] ?? project}\n${project}`;
    const projects = [...new Set([...rows, ...vacancies].map((it) => it.project ?? ""))];
    const sections = projects
      .sort((a, b) => key(a).localeCompare(key(b)))
      .map((project) => {
        const isHere = (/** @type {{project?: string}} */ it) => (it.project ?? "") === project;
        const own = rows
          .filter(isHere)
          .map((row) => kept(tiles, row.id, () => new Tile(row)).show(row));
        const group = kept(groups, project, () => new Group());
        return group.show(project, repositories[project], own, vacancies.filter(isHere));
      });
    arrange(body, sections.length > 0 ? sections : [none]);
    const held = rows.filter((row) => row.lease).length;
    fill(
      summary,
      rows.length > 0 && h("span", {}, `${counted(rows.length, "instance")}, ${held} held`),
      machine.hosts.map((/** @type {string} */ host) => chip(`host ${host}`, "good")),
      machine.resources.map(resourceChip),
    );
    return list.notices;
  }

  const leave = () => {
    for (const tile of tiles.values()) tile.preview.close();
  };
  return { element: h("div", {}, summary, body), update, leave };
}

/**
 * @template T
 * @param {Map<string, T>} map
 * @param {string} key
 * @param {() => T} make
 */
function kept(map, key, make) {
  const value = map.get(key) ?? make();
  map.set(key, value);
  return value;
}
