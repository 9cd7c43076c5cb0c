import assert from "node:assert/strict";
import { test } from "node:test";

import { Client, GmcpError } from "gmcp";

import { GMCP, gate, machine, run } from "./machine.js";

test("four holders of one name play four games at the same time", async (t) => {
  const { client, samples } = await machine(t);
  await samples(4);
  const everyone = gate();
  const ids = new Set();
  const play = (score) =>
    client.withGame({ holder: "same" }, async (game) => {
      await game.call("set_score", { score });
      if (ids.add(game.id).size === 4) everyone.open();
      await everyone.opened;
      return (await game.call("state")).score;
    });
  assert.deepEqual(await Promise.all([1, 2, 3, 4].map(play)), [1, 2, 3, 4]);
});

test("holders take turns at one game, which is reset between them", async (t) => {
  const { client, samples } = await machine(t);
  await samples(1, "--reset", "reset");
  const play = () =>
    client.withGame(async (game) => (await game.call("set_score", { score: 1 })).writes);
  assert.deepEqual(await Promise.all([play(), play(), play()]), [1, 1, 1]);
});

test("selectors, count and needs choose the games", async (t) => {
  const { client, samples } = await machine(t);
  await samples(2, "--name", "guest", "-l", "role=client");
  const [server] = await samples(1, "--name", "host", "-l", "role=server", "--ports", "net");
  const roles = (games) => games.map((game) => game.name.split("-")[0]);
  const needs = [{ labels: { role: "server" } }, { count: 2, labels: { role: "client" } }];
  assert.deepEqual(await client.withGames({ needs }, roles), ["host", "guest", "guest"]);
  const clients = { count: 2, labels: { role: "client" }, kind: "game" };
  assert.deepEqual(await client.withGames(clients, roles), ["guest", "guest"]);
  const ports = await client.withGame({ instance: server.id }, (game) => game.ports);
  assert.deepEqual(ports, server.ports);
  await assert.rejects(client.acquire({ kind: "editor" }), { code: "NO_INSTANCE" });
});

test("a resource has one holder, however many games are free", async (t) => {
  const { client, samples } = await machine(t);
  await samples(2);
  const wanted = { resources: ["udp-8910"], holder: "first" };
  const lease = await client.acquire(wanted);
  await assert.rejects(client.acquire({ ...wanted, waitMs: 0 }), { code: "BUSY" });
  await lease.release();
  assert.equal((await client.acquire(wanted)).games.length, 1);
});

test("a body that throws keeps its error, and the game is released", async (t) => {
  const { client, samples, gmcp } = await machine(t);
  await samples(1);
  const own = new Error("mine");
  let kept;
  const body = (game) => {
    kept = game;
    throw own;
  };
  await assert.rejects(client.withGame(body), (error) => error === own);
  assert.equal((await gmcp("ls"))[0].state, "free");
  await assert.rejects(kept.call("state"), { code: "LEASE_LOST", message: /released/ });
});

test("disposing releases, and may come after a release", async (t) => {
  const { client, samples, gmcp } = await machine(t);
  await samples(1);
  const lease = await client.acquire();
  assert.equal((await gmcp("call", "--lease", lease.handle, "set_score", '{"score":3}')).score, 3);
  await lease[Symbol.asyncDispose]();
  assert.equal((await gmcp("ls"))[0].state, "free");
  await lease.release();
});

test("a second wait inside withGame is refused, unless it has a limit", async (t) => {
  const { client, samples } = await machine(t);
  await samples(1);
  await client.withGame(async () => {
    await assert.rejects(client.acquire(), { code: "INVALID_PARAMS", message: /deadlock/ });
    await assert.rejects(client.acquire({ waitMs: 0 }), { code: "BUSY" });
  });
});

test("a lease that another client took is LEASE_LOST, to calls and to withGame", async (t) => {
  const { client, samples, gmcp } = await machine(t);
  await samples(1);
  let refusal;
  const robbed = client.withGame(async (game) => {
    await gmcp("lease", "break", "--instance", game.id);
    await gmcp("call", "set_score", '{"score":9}');
    refusal = await game.call("set_score", { score: 1 }).catch((error) => error);
  });
  await assert.rejects(robbed, { code: "LEASE_LOST" });
  assert.ok(refusal instanceof GmcpError);
  assert.equal(refusal.code, "LEASE_LOST");
  assert.equal((await gmcp("call", "state")).score, 9);
});

test("an abort ends the wait for a game, and leaves the queue", async (t) => {
  const { client, samples, until } = await machine(t);
  await samples(1);
  await client.acquire();
  const stop = new AbortController();
  const waiting = client.acquire({ signal: stop.signal });
  await until((row) => row.waiters === 1);
  stop.abort("enough");
  await assert.rejects(waiting, { code: "CANCELLED", cause: "enough" });
  await until((row) => row.waiters === 0);
  await assert.rejects(client.acquire({ signal: stop.signal }), { code: "CANCELLED" });
});

test("a grant that crosses an abort is given back", async (t) => {
  const { client, samples } = await machine(t);
  await samples(1);
  await client.withGame(() => {});
  for (let spin = 0; spin < 20; spin++) {
    const stop = new AbortController();
    const asked = client.acquire({ signal: stop.signal });
    // Blocking, so that the link can grant and this process cannot hear of it.
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, spin);
    stop.abort();
    await assert.rejects(asked, { code: "CANCELLED" });
    await (await client.acquire({ waitMs: 60_000 })).release();
  }
});

test("an abort releases the game of a body that hangs", async (t) => {
  const { client, samples, until } = await machine(t);
  await samples(1);
  const [stop, entered, unstuck] = [new AbortController(), gate(), gate()];
  const hung = client.withGame({ signal: stop.signal }, (game) => {
    entered.open(game);
    return unstuck.opened;
  });
  const game = await entered.opened;
  stop.abort();
  await until((row) => row.state === "free");
  await assert.rejects(game.call("state"), { code: "CANCELLED" });
  unstuck.open();
  await assert.rejects(hung, { code: "CANCELLED" });
});

test("options that cannot be honoured are refused, and hold nothing", async (t) => {
  const { client, samples, gmcp } = await machine(t);
  await samples(1);
  for (const options of [{ label: {} }, { count: 0 }, { errors: "loud" }, { allowErrors: ["("] }]) {
    await assert.rejects(client.acquire(options), { code: "INVALID_PARAMS" });
  }
  await assert.rejects(client.withGame({}), { code: "INVALID_PARAMS" });
  assert.equal((await gmcp("ls"))[0].state, "free");
});

test("with GMCP_REMOTE, the games are those of that host", async (t) => {
  const [here, there] = [await machine(t), await machine(t)];
  await there.samples(1);
  const env = { ...here.options.env, GMCP_CONFIG_DIR: here.folder, GMCP_REMOTE: "box" };
  const link = [GMCP, "link", "--registry", there.options.env.GMCP_REGISTRY_DIR];
  await run(GMCP, ["remote", "add", "box", "--", ...link], { env });
  const client = new Client({ cwd: here.folder, env });
  await client.withGame(async (game) => {
    assert.deepEqual([game.host, game.pid], ["box", undefined]);
    await game.call("set_score", { score: 9 });
  });
  await client.close();
  assert.equal((await there.gmcp("call", "state")).score, 9);
});
