"""An agent and a test suite, on a machine that has neither the games' network nor their registry."""

import base64
import json
import os
import shutil
import sys

import pytest
from rig.programs import REPOSITORY

#: Speaks to `gmcp serve` through the official SDK, and prints each tool's result.
AGENT = """
import asyncio, json, os, sys
from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client

async def main():
    server = StdioServerParameters(command="gmcp", args=["serve"], env=dict(os.environ))
    async with stdio_client(server) as pipes, ClientSession(*pipes) as session:
        await session.initialize()
        for tool, arguments in json.loads(sys.argv[1]):
            print((await session.call_tool(tool, arguments)).model_dump_json(by_alias=True))

asyncio.run(main())
"""
FAILING = """
def test_score(game):
    assert game.call("state")["score"] == 99
"""


@pytest.fixture(params=["remote", "farm"])
def sample(request, rig):
    """A host with the sample game, and a client that reaches it."""
    box = rig.host("box")
    box.launch("--name", "arena", "--", "sh", "-c", "echo said on the host; exec gmcp sample")
    if request.param == "remote":
        return box, rig.client("container", remote=box)
    rig.start_etcd()
    rig.join(box)
    return box, rig.farm_client("container")


def test_an_agent_in_a_container_drives_a_game_on_the_host(sample):
    pytest.importorskip("mcp")
    box, container = sample
    [game] = box.gmcp("ls")
    assert container.run("test", "-e", box.env["GMCP_REGISTRY_DIR"], check=False).returncode == 1
    for address in ("127.0.0.1", box.address):
        with container.socket() as probe, pytest.raises(ConnectionRefusedError):
            probe.connect((address, int(game["address"].split(":")[1])))

    steps = [
        ("instances_list", {}),
        ("game_connect", {}),
        ("lease_acquire", {}),
        ("game_command", {"command": "set_score", "args": {"score": 7}}),
        ("game_read", {"command": "screenshot"}),
        ("game_logs", {}),
        ("lease_release", {}),
    ]
    lines = container.run(sys.executable, "-c", AGENT, json.dumps(steps)).stdout.splitlines()
    results = dict(zip((tool for tool, _ in steps), map(json.loads, lines), strict=True))
    assert [it for it in results.values() if it["isError"]] == []
    assert game["id"] in results["instances_list"]["content"][0]["text"]
    assert "set_score" in results["game_connect"]["content"][0]["text"]
    assert "said on the host" in results["game_logs"]["content"][0]["text"]

    assert json.loads(box.run("gmcp", "call", "state").stdout)["score"] == 7
    box.run("gmcp", "call", "screenshot", "--image", "shot.png")
    [image] = [it for it in results["game_read"]["content"] if it["type"] == "image"]
    assert base64.b64decode(image["data"]) == (box.home / "shot.png").read_bytes()
    assert box.gmcp("ls")[0]["state"] == "free"


def test_a_failed_test_is_reported_with_the_far_games_screenshot(sample):
    box, runner = sample
    (runner.home / "test_score.py").write_text(FAILING)
    done = runner.run(sys.executable, "-m", "pytest", "--basetemp=kept", check=False)
    assert "1 failed" in done.stdout and "assert 0 == 99" in done.stdout, done.stdout
    box.run("gmcp", "call", "screenshot", "--image", "shot.png")
    [kept] = (runner.home / "kept/gmcp").rglob("*.png")
    assert kept.read_bytes() == (box.home / "shot.png").read_bytes()
    assert len(runner.ssh_calls()) == 1


def clone_coin_run(machine):
    project = machine.home / "coin-run"
    unwanted = shutil.ignore_patterns("addons", ".godot", "__pycache__", ".pytest_cache")
    shutil.copytree(REPOSITORY / "examples/coin-run", project, ignore=unwanted)
    return project


def test_the_godot_example_passes_unchanged_on_a_farm(farm):
    godot = shutil.which(os.environ.get("GODOT_PATH", "godot"))
    if not godot:
        pytest.skip("needs Godot: set GODOT_PATH")
    for name in ("a", "b"):
        host = farm.host(name)
        project = clone_coin_run(host)
        host.run("gmcp", "init", "godot", cwd=project)
        launch = ("gmcp", "run", "tests", "-n", "2", "--detach")
        host.run(*launch, cwd=project, env={"GODOT_PATH": godot}, patience=180)
        farm.join(host)

    runner = farm.farm_client("runner")
    suite = (sys.executable, "-m", "pytest", "-n", "4")
    checkout = clone_coin_run(runner)
    runner.run("gmcp", "init", "godot", cwd=checkout)
    done = runner.run(*suite, cwd=checkout, patience=300)
    assert " 34 passed in " in done.stdout
    for host in farm.hosts:
        assert any("from runner" in it.get("holder", "") for it in host.journal())
    assert len(runner.ssh_calls()) <= 4 * len(farm.hosts)
