/** Taking over: a lease for as long as this page wants it, and clicks and keys for the game. */

import { call, post, Refusal } from "gmcp/api";
import { fill, h } from "gmcp/dom";

/** @typedef {import("gmcp/api").Row} Row */

/** The browser's names of keys, where the game has others. */
const KEYS = new Map([
  [" ", "Space"],
  ["ArrowLeft", "Left"],
  ["ArrowRight", "Right"],
  ["ArrowUp", "Up"],
  ["ArrowDown", "Down"],
  ["Control", "Ctrl"],
]);
const BUTTONS = ["left", "middle", "right"];
/** Under the stepped clock, so many frames are run at a time while a person plays. */
const FRAMES = 6;

export class Control {
  element = h("div.control");
  #preview;
  /** @type {Row | undefined} */
  #row;
  /** @type {AbortController | undefined} */
  #wish;
  /** @type {string | undefined} */
  #lease;
  #status = "";
  /** Inputs are sent in their order. */
  #sending = Promise.resolve();
  /** @type {Map<string, string>} The game's name of each key that is down. */
  #down = new Map();
  /** @type {number[] | undefined} */
  #pixel;

  /** @param {import("gmcp/preview").Preview} preview */
  constructor(preview) {
    this.#preview = preview;
    const stage = preview.element;
    stage.addEventListener("pointerdown", (event) => this.#onPointer(event, true));
    stage.addEventListener("pointerup", (event) => this.#onPointer(event, false));
    stage.addEventListener("keydown", (event) => this.#onKey(event, true));
    stage.addEventListener("keyup", (event) => this.#onKey(event, false));
    stage.addEventListener("contextmenu", (event) => this.#lease && event.preventDefault());
    stage.addEventListener("blur", () => {
      for (const key of this.#down.values()) this.#send("input", { key, pressed: false });
      this.#down.clear();
    });
  }

  /** @param {Row | undefined} row Undefined once it has ended. */
  show(row = this.#row) {
    this.#row = row;
    const other = !this.#lease && row?.lease?.left_ms ? row.lease : undefined;
    const button = (
      /** @type {string} */ kind,
      /** @type {string} */ text,
      /** @type {() => unknown} */ click,
    ) => h(`button.${kind}`, { type: "button", click }, text);
    // Apart from the status, so that a button keeps the focus while that changes.
    const [buttons, status] = [
      this.element.children[0] ?? h("span.buttons"),
      this.element.children[1] ?? h("span.facts", { role: "status" }),
    ];
    fill(
      buttons,
      this.#wish
        ? button("plain", this.#lease ? "Give it back" : "Stop waiting", () => this.giveBack())
        : button("primary", other ? "Take over in turn" : "Take over", () => this.#take()),
      !!other && button("plain", "Take by force…", () => this.#confirm()),
    );
    fill(status, this.#status);
    if (!buttons.isConnected) this.element.append(buttons, status);
  }

  giveBack() {
    this.#wish?.abort();
  }

  #confirm() {
    const lease = this.#row?.lease;
    if (!lease) return;
    const answer = (/** @type {boolean} */ takes) => () => {
      dialog.remove();
      if (takes) void this.#take(lease.fence);
    };
    const dialog = h(
      "dialog",
      { close: answer(false), "aria-label": "Take by force" },
      h("h2", {}, "Take it from ", lease.holder, "?"),
      h("p", {}, "Their lease ends at once, and they are told. A test of theirs will fail."),
      h(
        "p.buttons",
        {},
        h("button.plain", { type: "button", click: answer(false), autofocus: true }, "Cancel"),
        h("button.danger", { type: "button", click: answer(true) }, "Take by force"),
      ),
    );
    document.body.append(dialog);
    /** @type {HTMLDialogElement} */ (dialog).showModal();
  }

  /** @param {number} [fence] That of the lease to break. */
  async #take(fence) {
    this.giveBack();
    const wish = new AbortController();
    this.#wish = wish;
    let ending = "The console has stopped, and so has your lease.";
    try {
      this.#say("Asking…");
      const response = await post("take_over", { instance: this.#row?.id, fence }, wish.signal);
      for await (const { waiting, lease, error } of lines(response)) {
        if (error) throw new Refusal(error);
        if (waiting) this.#say(waiting);
        if (lease && !this.#lease) this.#hold(lease);
      }
    } catch (error) {
      if (error instanceof Refusal) ending = error.message;
    }
    if (this.#wish !== wish) return;
    this.#wish = undefined;
    this.#hold(undefined);
    this.#say(wish.signal.aborted ? "" : ending);
  }

  /** @param {string | undefined} lease */
  #hold(lease) {
    const stage = this.#preview.element;
    [this.#lease, this.#preview.isPlayed, this.#preview.dueAt] = [lease, !!lease, 0];
    stage.classList.toggle("played", !!lease);
    if (!lease) return stage.removeAttribute("tabindex");
    stage.tabIndex = 0;
    stage.focus();
    this.#say("Your clicks and keys on the picture reach the game. Tab leaves it.");
    if (this.#row?.stepped) void this.#run(lease);
  }

  /**
   * A stepped game would otherwise stand still.
   * @param {string} lease
   */
  async #run(lease) {
    while (this.#lease === lease) {
      this.#send("step", { frames: FRAMES });
      await Promise.all([this.#sending, new Promise((it) => setTimeout(it, (FRAMES * 1000) / 60))]);
    }
  }

  /** @param {string} status */
  #say(status) {
    this.#status = status;
    this.show();
  }

  /**
   * @param {string} command
   * @param {object} args
   */
  #send(command, args) {
    const [lease, id] = [this.#lease, this.#row?.id];
    if (!lease || !id) return;
    const sent = this.#sending.then(() => call(id, command, args, lease));
    this.#sending = sent.catch((error) => this.#lease === lease && this.#say(error.message));
  }

  /**
   * @param {PointerEvent} event
   * @param {boolean} pressed
   */
  #onPointer(event, pressed) {
    // A button that is let go beside the picture must not stay down.
    const position = this.#preview.pixelOf(event) ?? (pressed ? undefined : this.#pixel);
    if (!this.#lease || !position) return;
    if (pressed) this.#preview.element.setPointerCapture(event.pointerId);
    this.#pixel = pressed ? position : undefined;
    this.#send("input", { mouse_button: BUTTONS[event.button] ?? "left", position, pressed });
  }

  /**
   * @param {KeyboardEvent} event
   * @param {boolean} pressed
   */
  #onKey(event, pressed) {
    if (!this.#lease || ["Tab", "Dead", "Unidentified"].includes(event.key)) return;
    event.preventDefault();
    const isLetter = /^[A-Za-z]$/.test(event.key);
    const name = KEYS.get(event.key) ?? (isLetter ? event.key.toUpperCase() : event.key);
    const key = pressed ? name : this.#down.get(event.code);
    if (event.repeat || key === undefined) return;
    if (pressed) this.#down.set(event.code, key);
    else this.#down.delete(event.code);
    this.#send("input", { key, pressed });
  }
}

/** @param {Response} response */
async function* lines(response) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk = await reader?.read(); chunk && !chunk.done; chunk = await reader?.read()) {
    const whole = (rest + chunk.value).split("\n");
    rest = whole.pop() ?? "";
    yield* whole.map((line) => JSON.parse(line));
  }
}
