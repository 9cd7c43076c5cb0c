"""Agents, subagents and a test run, all at once on one game in real Godot."""

import json
import re
import subprocess
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor

MAIN = 'extends Node2D\nvar marks := ""\nfunc mark(by: String) -> void:\n\tmarks += by + " "\n'
SCENE = '[gd_scene format=3]\n[node name="Root" type="Node2D"]\n'
PROFILES = """
[profiles.editor]
command = ["godot", "--headless", "--editor", "--path", "."]
[profiles.default]
command = ["godot", "--headless", "--path", "."]
reset = "reset_game"
"""
SUITE = """
import pathlib, time, pytest

@pytest.mark.parametrize("last", [False, False, True])
def test_marks(game, last):
    main = game.find(name="Main")
    main.call("mark", "pytest")
    pathlib.Path("../pool is up").touch()
    while last and not pathlib.Path("../agents are done").exists():
        time.sleep(0.1)
    assert main.get("marks") == "pytest "
"""
LONG = 300_000
ROUNDS = 3


class Connection:
    """A bare MCP client, which several threads may use at once."""

    def __init__(self, folder):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.server = subprocess.Popen(["gmcp", "serve"], cwd=folder, text=True, **pipes)
        self.answers, self.lock = [], threading.Lock()
        threading.Thread(target=self.listen, daemon=True).start()
        client = {"name": folder.name, "version": "1"}
        self.ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
        self.send(method="notifications/initialized")

    def listen(self):
        for message in map(json.loads, self.server.stdout):
            if "id" in message:
                self.answers[message["id"]].set_result(message["result"])

    def send(self, **message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.server.stdin, flush=True)

    def ask(self, method, **params):
        with self.lock:
            self.answers.append(answer := Future())
            self.send(id=len(self.answers) - 1, method=method, params=params)
        return answer.result(2 * LONG / 1000)

    def tool(self, name, **arguments):
        result = self.ask("tools/call", name=name, arguments=arguments)
        assert not result.get("isError"), result
        return json.loads(result["content"][0]["text"])

    def command(self, command, args, **options):
        options |= {"timeout_ms": LONG, "wait_ms": LONG}
        return self.tool("game_command", command=command, args=args, **options)


def edit(connection, who, scene, **holder):
    """Adds nodes to a scene, and lets go of the editor after each."""
    steps = [("scene_open", {"file_path": f"res://{scene}"})]
    for number in range(ROUNDS):
        steps.append(("node_add", {"parent": ".", "type": "Node", "name": f"{who}{number}"}))
    for command, args in [*steps, ("scene_save", {})]:
        lease = connection.tool("lease_acquire", wait_ms=LONG, **holder)["lease"]
        connection.command(command, args, lease=lease)
        connection.tool("lease_release", lease=lease)


def play(connection, who, **holder):
    connection.tool("game_connect", own=True, instance="default", timeout_ms=LONG, **holder)
    for _ in range(ROUNDS):
        connection.command("node_call", {"path": ".", "method": "mark", "args": [who]}, **holder)
    marks = connection.command("node_get", {"path": ".", "property": "marks"}, **holder)
    assert marks["value"].split() == [who] * ROUNDS


def work(connection, folder, subagents):
    editor = connection.tool("game_connect", instance="editor", timeout_ms=LONG)
    assert editor["instance"]["project"] == str(folder)

    def as_holder(who, scene, **holder):
        edit(connection, who, scene, **holder)
        play(connection, who, **holder)

    if not subagents:
        return as_holder(folder.name, "a.tscn")
    with ThreadPoolExecutor() as threads:
        jobs = [threads.submit(as_holder, who, scene, holder=who) for who, scene in subagents]
    return [job.result() for job in jobs]


def test_every_file_and_game_ends_with_only_its_owners_changes(project, tmp_path, monkeypatch):
    monkeypatch.setenv("GMCP_MAX_INSTANCES", "16")
    monkeypatch.setenv("GMCP_SCAN_IDLE_TIMEOUT", "5m")
    files = {"main.gd": MAIN, "a.tscn": SCENE, "b.tscn": SCENE, "gmcp.toml": PROFILES}
    root = project(files | {"test_game.py": SUITE, "pytest.ini": "[pytest]"}, name="ann").root
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-C", root]
    for words in ("init -q", "add -A", "commit -qm game", "worktree add -q ../bob"):
        subprocess.run([*git, *words.split()], check=True)
    subprocess.run([*git, "worktree", "add", "-q", ".claude/worktrees/cat"], check=True)
    bob, cat = tmp_path / "bob", root / ".claude/worktrees/cat"
    teams = {root: [], bob: [], cat: [("coins", "a.tscn"), ("menu", "b.tscn")]}

    suite = subprocess.Popen([sys.executable, "-m", "pytest", "-q", "--gmcp-pool=2"], cwd=root)
    connections = {folder: Connection(folder) for folder in teams}
    try:
        with ThreadPoolExecutor() as threads:
            jobs = [threads.submit(work, connections[it], it, teams[it]) for it in teams]
        for job in jobs:
            job.result()
        assert (tmp_path / "pool is up").exists()
    finally:
        (tmp_path / "agents are done").touch()
        for connection in connections.values():
            connection.server.stdin.close()
            connection.server.wait()
        suite.wait()
    assert suite.returncode == 0

    owners = {(root, "a"): "ann", (bob, "a"): "bob", (cat, "a"): "coins", (cat, "b"): "menu"}
    for folder in teams:
        for scene in "ab":
            nodes = re.findall(r'\[node name="(\w+)"', (folder / f"{scene}.tscn").read_text())
            owner = owners.get((folder, scene))
            assert nodes == ["Root", *(f"{owner}{n}" for n in range(ROUNDS) if owner)]
