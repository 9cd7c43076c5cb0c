// Drives `gmcp serve --http` with two clients of an official MCP SDK, and prints what they saw.
// Usage: node http_client.mjs URL sessions|2026-07-28

const [url, mode] = process.argv.slice(2);
const sessions = mode === "sessions";
const { Client, StreamableHTTPClientTransport } = sessions
  ? {
      ...(await import("@modelcontextprotocol/sdk/client/index.js")),
      ...(await import("@modelcontextprotocol/sdk/client/streamableHttp.js")),
    }
  : await import("@modelcontextprotocol/client");

async function connect(name) {
  const options = sessions ? {} : { versionNegotiation: { mode: { pin: mode } } };
  const client = new Client({ name, version: "1" }, options);
  await client.connect(new StreamableHTTPClientTransport(new URL(url)));
  return client;
}

const tool = (client, name, args) => client.callTool({ name, arguments: args });
const data = async (...call) => JSON.parse((await tool(...call)).content[0].text);

const [first, second] = [await connect("first"), await connect("second")];
const { tools } = await first.listTools();
const grant = await data(first, "lease_acquire", {});
const lease = sessions ? {} : { lease: grant.lease };
const move = { command: "move", args: { dx: 1 } };
const moved = await data(first, "game_command", { ...move, ...lease });
const refused = await data(second, "game_command", { ...move, wait_ms: 0 });
if (sessions) {
  await first.transport.terminateSession();
} else {
  await tool(first, "lease_release", lease);
}
const movedAgain = await data(second, "game_command", move);
const image = (await tool(second, "game_command", { command: "screenshot" })).content[1];
const seen = {
  tools: tools.length,
  x: [moved.x, movedAgain.x],
  refused: refused.error,
  image: [image.mimeType, atob(image.data).slice(1, 4)],
};
console.log(JSON.stringify(seen));
await Promise.all([first.close(), second.close()]);
