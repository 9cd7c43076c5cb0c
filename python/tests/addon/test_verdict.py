"""One table of faults, on which pytest, Node, Rust and `gmcp exec` must give the same verdict."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

NODE_PACKAGE = Path(__file__).parents[3] / "node/dist/index.js"
MAIN = """extends Node

var sulks := false

func _ready() -> void:
	if AT_START:
		push_error("at start")

func _exit_tree() -> void:
	if sulks:
		push_error("while quitting")

func slip() -> void:
	push_error("in play")

func slip_in_thread() -> void:
	var thread := Thread.new()
	thread.start(func(): push_error("in a thread"))
	thread.wait_to_finish()

func sulk() -> void:
	sulks = true

func crash() -> void:
	OS.crash("planted")

func hang() -> void:
	OS.delay_msec(600_000)
"""


def method(name):
    return {"command": "node_call", "args": {"path": ".", "method": name}}


STEP = {"command": "step", "args": {"frames": 2}}
QUIT = {"command": "quit", "args": {}, "expect_exit": True}
#: The calls, whose own errors are ignored, and what the failure must say.
CASES = {
    "clean": ([STEP, QUIT], None),
    "start": ([STEP], "res://main.gd:7: at start"),
    "play": ([method("slip")], "res://main.gd:14: in play"),
    "thread": ([method("slip_in_thread")], "in a thread"),
    "quitting": ([method("sulk"), QUIT], "while quitting"),
    "crash": ([method("crash")], "crashed"),
    "hang": ([method("hang")], "hung"),
}

PYTEST = """
import contextlib, json, os
from gmcp import GmcpError

def test_it(game):
    for call in json.loads(os.environ["CALLS"]):
        with contextlib.suppress(GmcpError):
            caller = game.with_options(expect_exit=call.get("expect_exit"))
            caller.call(call["command"], **call["args"])
"""
NODE = f"""
import {{ withGame }} from {json.dumps(NODE_PACKAGE.as_uri())};

await withGame({{ report: ".reports" }}, async (game) => {{
  for (const {{ command, args, expect_exit }} of JSON.parse(process.env.CALLS)) {{
    await game.call(command, args, {{ expectExit: expect_exit }}).catch(() => {{}});
  }}
}});
"""
SCRIPT = """
import json, os, subprocess

for call in json.loads(os.environ["CALLS"]):
    flags = ["--expect-exit"] if call.get("expect_exit") else []
    words = ["gmcp", "call", *flags, call["command"], json.dumps(call["args"])]
    subprocess.run(words, capture_output=True)
"""


def front_end(name, calls):
    if name == "pytest":
        return [sys.executable, "-m", "pytest", "-c", "pytest.ini", "--basetemp=.reports"]
    if name == "exec":
        return ["gmcp", "exec", "--", sys.executable, "-c", SCRIPT]
    if name == "node":
        if not shutil.which("node") or not NODE_PACKAGE.exists():
            pytest.skip("needs npm install --prefix node && npm run build --prefix node")
        return ["node", "--input-type=module", "--eval", NODE]
    built = Path(__file__).parents[3] / "target/debug/examples"
    program = shutil.which("harness-case") or shutil.which("harness-case", path=built)
    if not program:
        pytest.skip("needs cargo build --example harness-case")
    return [program, *map(json.dumps, calls)]


@pytest.mark.parametrize("name", ["pytest", "node", "rust", "exec"])
@pytest.mark.parametrize("case", CASES)
def test_every_front_end_gives_the_same_verdict(project, monkeypatch, case, name):
    calls, failure = CASES[case]
    words = front_end(name, calls)
    main = MAIN.replace("AT_START", json.dumps(case == "start"))
    game = project({"main.gd": main, "test_it.py": PYTEST, "pytest.ini": "[pytest]"})
    game.start()
    monkeypatch.setenv("CALLS", json.dumps(calls))
    if case == "hang":
        monkeypatch.setenv("COMMAND_TIMEOUT_MS", "2000")
    done = subprocess.run(words, cwd=game.root, capture_output=True, text=True, check=False)
    shown = done.stdout + done.stderr
    assert (done.returncode != 0) == bool(failure), shown
    assert (failure or "") in shown


def script(*calls):
    lines = [f"gmcp call {it['command']} '{json.dumps(it['args'])}'" for it in calls]
    return ["--", "sh", "-c", "; ".join(lines)]


@pytest.mark.unix("it runs sh")
def test_a_flood_of_an_allowed_error_hides_no_other(project):
    flood = '\nfunc flood() -> void:\n\tfor n in 1200:\n\t\tpush_error("noise %d" % n)\n'
    game = project({"main.gd": MAIN.replace("AT_START", "false") + flood})
    game.start()
    allowed = ["exec", "--allow-errors=^noise"]
    assert game.attempt(*allowed, *script(method("flood"))).returncode == 0
    done = game.attempt(*allowed, *script(method("flood"), method("slip"), method("flood")))
    assert done.returncode == 1
    assert done.stderr.endswith("res://main.gd:14: in play\n")


def test_a_restart_hides_no_hang(project):
    main = "extends Node\nfunc _exit_tree() -> void:\n\tOS.delay_msec(600_000)\n"
    game = project({"main.gd": main})
    game.start()
    done = game.attempt("exec", "--", "gmcp", "restart")
    assert done.returncode == 1
    assert "may not have saved" in done.stderr
    assert done.stderr.endswith("the game hung on its way out\n")
