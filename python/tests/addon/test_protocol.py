"""The addon under the conformance suite."""

import os

MAIN = """extends Node

signal never
var count := 0

func _ready() -> void:
	Gmcp.register_command("count", "", {}, func(_args): return count, {"access": "read"})
	Gmcp.register_command("add", "", {}, func(_args): count += 1)
	Gmcp.register_command("hang", "", {}, func(_args): await never)
"""


def test_a_game_with_the_addon_conforms(project, conformance):
    godot = (os.environ["GODOT_PATH"], "--headless", "--path", project({"main.gd": MAIN}).root)
    calls = ("--read", "count", "--write", "add", "--slow", "hang", "--quit", "quit")
    run = conformance(*calls, "--", *godot)
    assert (run.status, run.named("FAIL")) == (0, {})
    assert run.named("SKIP").keys() == {"lock"} | run.impossible
    assert run.named("SKIP")["lock"] == "it has no lock file, which is optional"
