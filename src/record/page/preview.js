/** What a game has on its screen. It is read only while it is in view, and one game at a time. */

import { call, Refusal } from "gmcp/api";
import { fill, h } from "gmcp/dom";
import { drawing } from "gmcp/screen";

/** Between two reads of any games, and of one tile, so that watching costs little. */
const PAUSE_MS = 250;
const TILE_MS = 1500;
/** A read may take a tenth of its game's time. */
const SHARE = 10;
/** A game that says one of these will say it again. */
const LASTING = ["HEADLESS", "UNKNOWN_COMMAND", "READ_ONLY", "UNSUPPORTED"];

/** @type {Map<Element, Preview>} */
const inView = new Map();
/** @type {WeakMap<Element, Preview>} */
const previews = new WeakMap();
const observer = new IntersectionObserver((changes) => {
  for (const { target, isIntersecting } of changes) {
    const preview = isIntersecting && previews.get(target);
    if (preview) inView.set(target, preview);
    else inView.delete(target);
  }
});

export class Preview {
  element = h("div.stage", {}, h("p.note", {}, "…"));
  dueAt = 0;
  /** Whether a person is playing, and needs every picture that can be had. */
  isPlayed = false;
  #commands = ["screenshot", "snapshot"];
  #row;
  #isTile;
  #scale = 1;

  /**
   * @param {import("gmcp/api").Row} row
   * @param {boolean} isTile
   */
  constructor(row, isTile) {
    this.#row = row;
    this.#isTile = isTile;
    // Only gmcp's addon is known to take this argument.
    if (isTile && row.addon_version) this.#scale = 0.4;
    previews.set(this.element, this);
    observer.observe(this.element);
  }

  close() {
    observer.unobserve(this.element);
    inView.delete(this.element);
  }

  async read() {
    const [command] = this.#commands;
    const began = performance.now();
    try {
      const args = command === "screenshot" && this.#scale < 1 ? { scale: this.#scale } : {};
      this.#show(await call(this.#row.id, command ?? "", args));
    } catch (error) {
      if (!(error instanceof Refusal)) return;
      const isLasting = LASTING.includes(error.code) || error.code === "COMMAND_FAILED";
      if (isLasting && this.#commands.length > 1) return void this.#commands.shift();
      this.element.classList.add("old");
      if (!this.element.querySelector("img, svg")) {
        const why = isLasting ? "It gives no picture." : error.message;
        fill(
          this.element,
          h("p.note", {}, error.code === "READ_ONLY" ? "Only its holder can look." : why),
        );
      }
      if (LASTING.includes(error.code)) this.close();
    } finally {
      const pause = Math.max(this.#isTile ? TILE_MS : 0, (performance.now() - began) * SHARE);
      const hasMovedOn = command !== this.#commands[0];
      this.dueAt = performance.now() + (this.isPlayed || hasMovedOn ? 0 : pause);
    }
  }

  /** @param {{data: any, images: {image: string, mime_type: string}[]}} answer */
  #show({ data, images: [picture] }) {
    this.element.classList.remove("old");
    if (!picture) {
      const isScreen = typeof data?.text === "string";
      return fill(this.element, isScreen ? drawing(data) : h("p.note", {}, "It gives no picture."));
    }
    // The same element, so that it does not flicker.
    const image =
      this.element.querySelector("img") ??
      h("img", { alt: "The game's picture", draggable: "false" });
    image.setAttribute("src", `data:${picture.mime_type};base64,${picture.image}`);
    if (!image.isConnected) this.element.replaceChildren(image);
  }

  /**
   * The pixel of the game that is under the pointer, if any.
   * @param {MouseEvent} event
   */
  pixelOf(event) {
    const [image, svg] = [this.element.querySelector("img"), this.element.querySelector("svg")];
    const width = image?.naturalWidth ?? svg?.viewBox.baseVal.width;
    const height = image?.naturalHeight ?? svg?.viewBox.baseVal.height;
    const box = (image ?? svg)?.getBoundingClientRect();
    if (!box || !width || !height) return undefined;
    // It is centred in its box, as large as fits.
    const zoom = Math.min(box.width / width, box.height / height);
    const x = (event.clientX - box.left - box.width / 2) / zoom + width / 2;
    const y = (event.clientY - box.top - box.height / 2) / zoom + height / 2;
    return x >= 0 && y >= 0 && x < width && y < height ? [Math.floor(x), Math.floor(y)] : undefined;
  }
}

export async function keepReading() {
  for (;;) {
    const [next] = [...inView.values()].sort((a, b) => a.dueAt - b.dueAt);
    if (next && next.dueAt <= performance.now() && !document.hidden) await next.read();
    const isNew = [...inView.values()].some((it) => it.dueAt === 0);
    await new Promise((resolve) => setTimeout(resolve, next?.isPlayed || isNew ? 40 : PAUSE_MS));
  }
}
