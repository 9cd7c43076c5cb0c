import assert from "node:assert/strict";
import { cp, readFile, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { test } from "node:test";

import { expect } from "gmcp";

import { machine } from "./machine.js";

const godot = { skip: !process.env.GODOT_PATH && "needs GODOT_PATH=$(scripts/get-godot)" };

/** A fresh copy of Coin Run, with the addon of this checkout. */
async function coinRun(t) {
  const own = await machine(t);
  const filter = (path) => !["addons", ".godot"].includes(basename(path));
  const from = (path) => new URL(`../../${path}`, import.meta.url);
  await cp(from("examples/coin-run"), own.folder, { recursive: true, filter });
  await own.gmcp("init", "godot");
  await cp(from("addons/gmcp"), join(own.folder, "addons/gmcp"), { recursive: true });
  const play = (...flags) => own.start("tests", "-n", "1", "--timeout", "5m", ...flags);
  return { ...own, play };
}

test("Coin Run is played through locators", godot, async (t) => {
  const { client, play, folder } = await coinRun(t);
  await play("--clock", "stepped", "--errors", "fail");

  await t.test("from its title to a coin", () =>
    client.withGame(async (game) => {
      const [start, banner] = [game.find({ text: "Start" }), game.find({ name: "Banner" })];
      await expect(start).toBeVisible();
      await game.find({ type: "LineEdit" }).fill("Ada");
      assert.deepEqual(await game.expectSignal(start, "pressed", () => start.click()), []);
      await expect(start).toBeHidden();
      await expect(banner).toHaveText("Go, Ada!");
      await expect(game.find({ path: "/root/Profile" })).toHave("player_name", "Ada");
      await expect(banner).toBeHidden();
      await expect(game.find({ group: "fireflies" })).toExist();
      await game.press("move_right", { frames: 2 });
      await game.key("D");
      assert.match(await game.find({ name: "Hud" }).call("get_text"), /P1: 10 pts/);
      assert.deepEqual(await game.errors(), []);
    }),
  );

  await t.test("with exact frames, counts and integers", () =>
    client.withGame(async (game) => {
      const root = game.find({ path: "." });
      const huge = 2n ** 62n + 1n;
      assert.equal(await root.set("ticks", huge), huge);
      await game.step({ frames: 3630 });
      assert.equal(await root.get("ticks"), huge + 3630n);
      const timers = game.find({ type: "Timer" });
      await expect(timers).toHaveCount(2);
      assert.equal(await timers.count(), 2);
      assert.equal(await timers.last.get("wait_time"), 2);
      assert.equal(await timers.first.call("is_stopped"), true);
    }),
  );

  await t.test("with chains, patterns, comparisons and one act", () =>
    client.withGame(async (game) => {
      const [title, hud] = [game.find({ name: "Title" }), game.find({ name: "Hud" })];
      const [root, soon] = [game.find({ path: "." }), { timeoutMs: 100 }];
      const start = title.find({ text: /^sTART$/i }).filter({ type: "Button", visible: true });
      const timedOut = { code: "WAIT_TIMEOUT" };
      assert.equal((await start.all()).length, 1);
      assert.ok((await start.box()).width > 0);
      await start.hover();
      await expect(start).toReturn("is_hovered", true);
      await expect(title.find({ name: "Hud" })).not.toExist();

      const file = join(folder, "tests/title.txt");
      const matches = (options) =>
        expect(game).toMatchSnapshot(file, { path: "Title", ...options });
      await assert.rejects(matches(), { message: /does not exist/ });
      await matches({ update: true });
      await matches();
      assert.match(await readFile(file, "utf8"), /- button "Start"\n/);

      const inputs = [{ click: start }, { key: "D" }, { key: "D" }];
      const acted = await game.act({ inputs, until: game.find({ contains: "10 pts" }) });
      assert.equal(acted.until.path, "Hud");
      await assert.rejects(matches(soon), { message: /differs/ });
      await expect(start).not.toBeVisible();
      await expect(hud).toContainText("P1: 10");
      await expect(hud).not.toHaveText(/P1: 0/);
      await assert.rejects(expect(hud).not.toContainText("P1", soon), timedOut);
      await expect(root).toHave("ticks", expect.above(100));
      await assert.rejects(expect(root).toHave("ticks", expect.below(100), soon), timedOut);
      const ticks = expect.poll(() => root.get("ticks"), game);
      await ticks.toBeAbove(200);
      await assert.rejects(ticks.not.toBeAbove(200, soon), timedOut);
      assert.throws(() => game.find({ name: /Hud/ }), { code: "INVALID_PARAMS" });
    }),
  );

  await t.test("and what does not hold is refused", () =>
    client.withGame(async (game) => {
      const heading = game.find({ name: "Heading" });
      const soon = { timeoutMs: 100 };
      const timedOut = { code: "WAIT_TIMEOUT" };
      const lastSeen = { ...timedOut, message: /Coin Run/ };
      await assert.rejects(expect(heading).toHaveText("Pong", soon), lastSeen);
      const hint = /find\(…\).count\(\) .* timeoutMs allows/;
      await assert.rejects(expect(heading).toBeHidden(soon), { ...timedOut, hint });
      await assert.rejects(expect(heading).toHave("text", null, soon), { name: "GmcpError" });
      await assert.rejects(expect(heading).toHaveCount(0, soon), timedOut);
      await assert.rejects(expect(game.find({ name: "Banner" })).toBeVisible(soon), timedOut);
      await assert.rejects(expect(game.find({ name: "Nobody" })).toExist(soon), timedOut);
      await assert.rejects(game.find({ text: "Quit" }).click(soon), timedOut);
      await assert.rejects(
        game.expectSignal(heading, "renamed", () => {}, soon),
        timedOut,
      );
      const several = game.find({ type: "Label" }).get("text", soon);
      await assert.rejects(several, { code: "AMBIGUOUS_NODE" });
      const controls = expect(game.find({ type: "Control" }));
      await assert.rejects(controls.toBeVisible(soon), { code: "AMBIGUOUS_NODE" });
      await assert.rejects(expect(heading).toHaveText(undefined), { code: "INVALID_PARAMS" });
      assert.throws(() => game.find({ txet: "Start" }), { code: "INVALID_PARAMS" });
    }),
  );

  await t.test("until it is told to quit, which is no failure", async () => {
    const quit = (game) => game.call("quit").then(() => "done");
    assert.equal(await client.withGame(quit), "done");
  });
});

test("a typo in the Start button's handler", godot, async (t) => {
  const { client, play, folder, gmcp } = await coinRun(t);
  const script = await readFile(join(folder, "game.gd"), "utf8");
  const line = script.split("\n").indexOf("\t$Banner/Timer.start()") + 1;
  await writeFile(join(folder, "game.gd"), script.replace("$Banner/Timer", "$Banner/Tmier"));
  await play("--errors", "fail");
  const start = (game) => game.find({ text: "Start" }).click();
  const named = { code: "ENGINE_ERROR", message: new RegExp(`res://game.gd:${line}: `) };

  await t.test("fails a body that passed, naming the line", () =>
    assert.rejects(client.withGame(start), named),
  );

  await t.test("is told with the failure of a body", async () => {
    const cause = new Error("mine");
    const body = (game) => start(game).then(() => Promise.reject(cause));
    await assert.rejects(client.withGame(body), { ...named, cause });
  });

  await t.test("fails the release of a lease, which still ends", async () => {
    const lease = await client.acquire();
    await start(lease.game);
    await assert.rejects(lease[Symbol.asyncDispose](), named);
    assert.notEqual((await gmcp("ls"))[0].state, "leased");
  });

  await t.test("is not charged to the next holder", async () => {
    assert.deepEqual(await client.withGame((game) => game.errors()), []);
  });

  await t.test("can be a warning, or ignored", async (own) => {
    const write = own.mock.method(process.stderr, "write", () => true);
    const warnings = () => write.mock.calls.filter((it) => named.message.test(it.arguments[0]));
    await client.withGame({ errors: "ignore" }, start);
    assert.equal(warnings().length, 0);
    await client.withGame({ errors: "warn" }, start);
    assert.equal(warnings().length, 2);
  });

  await t.test("can be allowed by its text", () =>
    client.withGame({ allowErrors: ["Tmier", "null (value|instance)"] }, start),
  );

  await t.test("is not hidden by quitting", () =>
    assert.rejects(
      client.withGame((game) => start(game).then(() => game.call("quit"))),
      named,
    ),
  );

  await t.test("and a crash fails too", async () => {
    const crash = async () => process.kill((await gmcp("ls"))[0].pid, "SIGKILL");
    await assert.rejects(client.withGame(crash), { code: "ENGINE_ERROR" });
  });
});

test("a start is played once where games are forked, and else each time", godot, async (t) => {
  const { client, play } = await coinRun(t);
  await play("--clock", "stepped", "--reset", "relaunch");
  let played = 0;
  const start = async (game) => {
    played += 1;
    await game.find({ text: "Start" }).click();
  };
  for (const _ of [1, 2, 3]) {
    await client.withGame({ start }, (game) => expect(game.find({ text: "Start" })).toBeHidden());
  }
  assert.equal(played, process.platform === "linux" && process.arch === "x64" ? 1 : 3);
  const broken = () => assert.fail("in the start");
  await assert.rejects(client.acquire({ start: broken }), /in the start/);
  await client.withGame((game) => expect(game.find({ text: "Start" })).toBeVisible());
});
