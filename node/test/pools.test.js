import assert from "node:assert/strict";
import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";

import { eventually, GMCP, machine } from "./machine.js";

async function project(t) {
  const own = await machine(t);
  const profile = (name) =>
    `[profiles.${name}]\ncommand = ${JSON.stringify([GMCP, "sample"])}\nreset = "reset"\n`;
  await writeFile(join(own.folder, "gmcp.toml"), profile("default") + profile("other"));
  return own;
}

test("a client's leases use the pools that it has started, which end with it", async (t) => {
  const { client, samples, gmcp } = await project(t);
  const [shared] = await samples(1);
  const started = [
    client.startPool({ count: 2 }),
    client.startPool({ profile: "other", count: 1 }),
  ];
  const names = (await Promise.all(started)).flat();
  assert.deepEqual(names, ["default-1", "default-2", "other-1"]);
  const leased = await client.withGames({ count: 3 }, (games) => games.map((it) => it.name));
  assert.deepEqual(leased.sort(), names);
  await assert.rejects(client.startPool({ cuont: 1 }), { code: "INVALID_PARAMS" });
  await client.close();
  assert.deepEqual(
    (await gmcp("ls")).map((row) => row.id),
    [shared.id],
  );
});

test("a crash rejects with the report, whose files are in the folder asked for", async (t) => {
  const { client, folder, gmcp } = await project(t);
  await client.startPool({ count: 1 });
  const crash = async (game) => {
    await game.call("set_score", { score: 7 });
    process.kill(game.pid, "SIGKILL");
    await eventually(async () => (await gmcp("ls")).every((row) => row.id !== game.id));
  };
  const message = /calls ---\n.*set_score\(score=7\).*files: /s;
  await assert.rejects(client.withGame({ report: "out" }, crash), {
    code: "ENGINE_ERROR",
    message,
  });
  assert.match(await readFile(join(folder, "out/default-1/calls.txt"), "utf8"), /set_score/);
});

test("a game's text cannot act on the terminal", async (t) => {
  const { client } = await project(t);
  await client.startPool({ count: 1 });
  const { message } = await client.withGame((game) => game.call("\x1b[2J").catch((it) => it));
  assert.ok(message.includes("[2J") && !message.includes("\x1b"));
});
