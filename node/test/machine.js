// A registry, a folder and a client for one test, and the end of all that they started.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";

import { Client } from "gmcp";

export const run = promisify(execFile);
export const GMCP = process.env.GMCP_BIN || "gmcp";
const PATIENCE_MS = 120_000;

// The reports of the failures that these tests cause go to the temporary folder.
const scratch = mkdtempSync(join(tmpdir(), "gmcp-node-"));
process.env.TMPDIR = scratch;
process.on("exit", () => rmSync(scratch, { recursive: true, force: true }));

export async function machine(test) {
  const folder = await mkdtemp(join(tmpdir(), "machine-"));
  const env = {
    ...process.env,
    GMCP_REGISTRY_DIR: join(folder, ".registry"),
    // Or a child that uses node:test reports to this runner.
    NODE_TEST_CONTEXT: undefined,
  };
  const options = { cwd: folder, env, timeout: PATIENCE_MS };
  const gmcp = async (...words) =>
    JSON.parse((await run(GMCP, ["--json", ...words], options)).stdout);
  const client = new Client({ cwd: folder, env });
  test.after(async () => {
    await client.close();
    await run(GMCP, ["stop", "--all", "--force"], options);
    await rm(folder, { recursive: true, force: true, maxRetries: 10 });
  });
  const start = (...words) => gmcp("run", "--detach", "--owner", `${process.pid}`, ...words);
  return {
    folder,
    options,
    client,
    gmcp,
    start,
    samples: (count, ...flags) => start("-n", `${count}`, ...flags, "--", GMCP, "sample"),
    /** Waits until the first row of `gmcp ls` is as `holds` says. */
    until: (holds) => eventually(async () => (await gmcp("ls")).slice(0, 1).some(holds)),
  };
}

export async function eventually(holds) {
  const deadline = Date.now() + PATIENCE_MS;
  while (!(await holds())) {
    assert.ok(Date.now() < deadline, `never true: ${holds}`);
    await sleep(20);
  }
}

/** A promise, and the function that fulfils it. */
export function gate() {
  let open;
  const opened = new Promise((resolve) => {
    open = resolve;
  });
  return { open, opened };
}
