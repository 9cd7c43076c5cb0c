"""Drives `gmcp serve` with the official MCP SDK, and prints what it saw."""

import asyncio
import base64
import json
import os
import sys

from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client


async def main():
    server = StdioServerParameters(command=sys.argv[1], args=["serve"], env=dict(os.environ))
    async with stdio_client(server) as streams, ClientSession(*streams) as session:
        await session.initialize()
        tools = await session.list_tools()
        await session.call_tool("game_connect", {})
        moved = await session.call_tool("game_command", {"command": "move", "args": {"dx": 1}})
        shot = await session.call_tool("game_command", {"command": "screenshot"})
    image = shot.content[1].model_dump(by_alias=True)
    seen = {
        "tools": [tool.name for tool in tools.tools],
        "moved": json.loads(moved.content[0].text),
        "image": [image["mimeType"], base64.b64decode(image["data"])[1:4].decode()],
    }
    print(json.dumps(seen))


asyncio.run(main())
