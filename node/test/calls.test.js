import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";

import { decode, encode } from "../dist/json.js";
import { eventually, machine } from "./machine.js";

async function leased(t, ...flags) {
  const own = await machine(t);
  const [row] = await own.samples(1, ...flags);
  return { ...own, row, game: (await own.client.acquire()).game };
}

test("calls that are not awaited one by one run in the order made", async (t) => {
  const { game } = await leased(t);
  const scores = Array.from({ length: 200 }, (_, score) => score);
  const states = await Promise.all(scores.map((score) => game.call("set_score", { score })));
  assert.deepEqual(
    states.map((state) => [state.score, state.writes]),
    scores.map((score) => [score, score + 1]),
  );
});

test("a refusal has the game's code and hint, and the caller's line", async (t) => {
  const { game } = await leased(t);
  const refused = async function thisCaller() {
    await game.call("set_score", { score: "many" });
  };
  const wanted = { name: "GmcpError", code: "INVALID_PARAMS", hint: /commands/ };
  await assert.rejects(refused(), { ...wanted, stack: /thisCaller/ });
});

test("arguments that JSON would change are refused, and the link goes on", async (t) => {
  const { game } = await leased(t);
  const loop = {};
  loop.loop = loop;
  const deep = JSON.parse(`${"[".repeat(200)}${"]".repeat(200)}`);
  for (const score of [NaN, new Map(), () => 1, loop, deep, "\ud800", "x".repeat(64 << 20)]) {
    await assert.rejects(game.call("set_score", { score }), { code: "INVALID_PARAMS" });
  }
  await assert.rejects(game.call("state", {}, { timeout: 1 }), { message: /no option "timeout"/ });
  assert.equal((await game.call("state")).writes, 0);
});

test("64-bit integers stay exact, and their look-alikes stay as they are", () => {
  const numbers = "[-9007199254740993,9007199254740991,0.12345678901234568]";
  const line = `{"a":${numbers},"b":"\\":12345678901234567890"}\n`;
  const value = decode(line);
  assert.deepEqual(value.a, [-9007199254740993n, 9007199254740991, 0.12345678901234568]);
  assert.equal(encode(value), line);
});

test("a screenshot is returned and saved, but not taken for a missing folder", async (t) => {
  const { game, folder } = await leased(t);
  await assert.rejects(game.screenshot(join(folder, "no/shot.png")), { code: "INVALID_PARAMS" });
  const picture = await game.screenshot(join(folder, "shot.png"));
  assert.equal(picture.toString("latin1", 1, 4), "PNG");
  assert.deepEqual(await readFile(join(folder, "shot.png")), picture);
});

test("the log is this lease's alone, and outlives a crash", async (t) => {
  const { client, samples, until } = await machine(t);
  const [row] = await samples(1, "--restart");
  await client.withGame(async (game) => {
    await game.call("set_score", { score: 111 });
    await eventually(async () => (await game.log()).includes('"score":111'));
  });
  const { game } = await client.acquire();
  await game.call("set_score", { score: 222 });
  process.kill(row.pid, "SIGKILL");
  await until((successor) => successor.id !== row.id);
  assert.match(await game.log(), /"score":222/);
  assert.doesNotMatch(await game.log(), /"score":111/);
});

test("an abort ends a call, and one that was waiting never runs", async (t) => {
  const { game, until } = await leased(t);
  const stop = new AbortController();
  const { signal } = stop;
  const running = game.call("wait", { ms: 50_000 }, { signal });
  await until((row) => row.state === "busy");
  const queued = new AbortController();
  const behind = game.call("set_score", { score: 5 }, { signal: queued.signal });
  queued.abort();
  await assert.rejects(behind, { code: "CANCELLED" });
  stop.abort();
  await assert.rejects(running, { code: "CANCELLED", message: /may have run/ });
  assert.equal((await game.call("state")).score, 0);
});

test("a mutation that outlasts its timeout is OUTCOME_UNKNOWN", async (t) => {
  const { game } = await leased(t);
  const slow = game.call("wait", { ms: 50_000 }, { timeoutMs: 1000 });
  await assert.rejects(slow, { code: "OUTCOME_UNKNOWN" });
});

test("a restart gives the same game object a new process", async (t) => {
  const { game, row } = await leased(t);
  await game.call("set_score", { score: 7 });
  await game.restart();
  assert.notEqual(game.id, row.id);
  assert.equal((await game.call("state")).score, 0);
});
