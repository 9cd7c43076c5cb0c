/** The console: which view the address means, and keeping that up to date. */

import { Refusal } from "gmcp/api";
import { fill, h } from "gmcp/dom";
import { GameView } from "gmcp/game";
import { gamesView } from "gmcp/games";
import { keepReading } from "gmcp/preview";
import { recordsView, recordView } from "gmcp/records";

const UPDATE_MS = 1000;
/** The server's share of the time, which matters with hundreds of instances. */
const SHARE = 25;
const LONGEST_PAUSE_MS = 3000;

const links = [h("a", { href: "#/" }, "Games"), h("a", { href: "#/records" }, "Records")];
const [alerts, main] = [h("div.alerts", { role: "alert" }), h("main", { tabindex: -1 })];
document.body.append(h("nav", {}, h("b", {}, "gmcp"), links), alerts, main);

/** @type {import("gmcp/api").View | undefined} */
let view;

function route() {
  const [, kind, id] = location.hash.split("/");
  view?.leave?.();
  if (kind === "game" && id) view = new GameView(id);
  else if (kind === "record" && id) view = recordView(id);
  else view = kind === "records" ? recordsView() : gamesView();
  const current = kind?.startsWith("record") ? 1 : 0;
  for (const [place, link] of links.entries()) link.ariaCurrent = place === current ? "page" : null;
  main.replaceChildren(view.element);
  void keepUpdating(view);
}

/** @param {import("gmcp/api").View} own */
async function keepUpdating(own) {
  while (view === own) {
    const began = performance.now();
    try {
      const notices = document.hidden ? [] : ((await own.update()) ?? []);
      fill(
        alerts,
        notices.map((it) => h("p.fault.mild", {}, it)),
      );
      main.classList.remove("old");
    } catch (error) {
      const gone = "The console does not answer. Start gmcp show again, and this page goes on.";
      fill(alerts, h("p.fault", {}, error instanceof Refusal ? error.message : gone));
      main.classList.add("old");
    }
    const pause = Math.min((performance.now() - began) * SHARE, LONGEST_PAUSE_MS);
    await new Promise((resolve) => setTimeout(resolve, Math.max(pause, UPDATE_MS)));
  }
}

addEventListener("hashchange", () => {
  route();
  main.focus();
});
route();
void keepReading();
