// A binding for any language is this much: hold a lease in one child, and call in others.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";

/** Runs `test` with a function that drives a game of its own. `options` are `lease hold`'s. */
export async function withGame(options, test) {
  const holder = spawn("gmcp", ["lease", "hold", ...options], {
    stdio: ["pipe", "pipe", "inherit"],
  });
  await once(holder, "spawn");
  const lines = createInterface({ input: holder.stdout })[Symbol.asyncIterator]();
  const nextLine = async () => {
    const line = JSON.parse((await lines.next()).value ?? "{}");
    if (line.error) throw new Error(`${line.error.code}: ${line.error.message}`);
    return line;
  };
  const { lease } = await nextLine();
  const call = (command, args = {}) => {
    const words = ["call", "--lease", lease, "--", command, "-"];
    return JSON.parse(execFileSync("gmcp", words, { input: JSON.stringify(args) }));
  };
  try {
    await test(call);
  } finally {
    holder.stdin.end();
  }
  // It prints a second line only if the lease was lost.
  await nextLine();
}
