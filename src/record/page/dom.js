/** Making elements. Text only ever becomes text nodes, so nothing from a game is markup. */

/** @typedef {Node | string | number | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} Attributes */

const SVG_TAGS = new Set(["svg", "g", "rect", "text", "title", "circle"]);

/**
 * `tag` may have classes, as in "p.hint". A function among the attributes listens to that event.
 * @param {string} tag
 * @param {Attributes} [attributes]
 * @param {(Child | Child[])[]} children
 * @returns {HTMLElement}
 */
export function h(tag, attributes = {}, ...children) {
  const [name = "div", ...classes] = tag.split(".");
  const element = SVG_TAGS.has(name)
    ? document.createElementNS("http://www.w3.org/2000/svg", name)
    : document.createElement(name);
  element.classList.add(...classes);
  for (const [key, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(key, value);
    else if (value === true) element.setAttribute(key, "");
    else if (value !== false && value != null) element.setAttribute(key, String(value));
  }
  element.append(...nodes(children));
  return /** @type {HTMLElement} */ (element);
}

/** @param {(Child | Child[])[]} children */
function nodes(children) {
  const shown = children.flat().filter((child) => child !== false && child != null);
  return shown.map((child) => (child instanceof Node ? child : String(child)));
}

/**
 * Replaces what is in `parent`, unless that is the same. So a selection or the focus outlasts a poll.
 * @param {Element} parent
 * @param {(Child | Child[])[]} children
 */
export function fill(parent, ...children) {
  const next = /** @type {Element} */ (parent.cloneNode());
  next.append(...nodes(children));
  if (!next.isEqualNode(parent)) parent.replaceChildren(...next.childNodes);
}

/**
 * Makes `children` those of `parent`, without moving any that is in its place.
 * @param {Element} parent
 * @param {Element[]} children
 */
export function arrange(parent, children) {
  const wanted = new Set(children);
  for (const old of [...parent.children]) if (!wanted.has(old)) old.remove();
  for (const [place, child] of children.entries()) {
    if (parent.children[place] !== child)
      parent.insertBefore(child, parent.children[place] ?? null);
  }
}

/**
 * @param {string} text
 * @param {"good" | "busy" | "warn" | "bad" | "plain"} [tone]
 */
export function chip(text, tone = "plain") {
  return h(`span.chip.${tone}`, {}, text);
}

/** @param {string | null | undefined} verdict */
export function verdictChip(verdict) {
  return !!verdict && chip(verdict, verdict === "passed" ? "good" : "bad");
}

/**
 * @param {string} title
 * @param {Child[]} advice
 */
export function empty(title, ...advice) {
  return h("div.empty", {}, h("h2", {}, title), h("p", {}, advice));
}

/** @param {number} seconds */
export function span(seconds) {
  const whole = Math.max(0, Math.round(seconds));
  if (whole < 100) return `${whole} s`;
  if (whole < 6000) return `${Math.round(whole / 60)} min`;
  return whole < 172800 ? `${Math.round(whole / 3600)} h` : `${Math.round(whole / 86400)} days`;
}

/** @param {string | null | undefined} path */
export function lastPart(path) {
  return path?.split(/[\\/]/).findLast(Boolean) ?? "";
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}
