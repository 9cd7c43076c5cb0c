// gmcp run -n 2 --detach --reset reset -- gmcp sample
// node --test examples/node/sample.test.mjs
import assert from "node:assert/strict";
import { describe, it } from "node:test";

import { withGame } from "./lease.mjs";

describe("the sample game", { concurrency: true }, () => {
  for (const score of [1, 2, 3, 4]) {
    it(`adds a coin to a score of ${score}`, (test) =>
      withGame(["--as", test.name], (call) => {
        call("set_score", { score });
        assert.equal(call("teleport", { x: 4, y: 1 }).score, score + 1);
      }));
  }
});
