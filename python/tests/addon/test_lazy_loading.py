"""A game compiles only as much of the addon as its clients have asked for."""

import json
import shutil

import pytest
from conftest import ADDON
from wire import Wire

SCRIPTS = sorted(it.relative_to(ADDON).as_posix() for it in ADDON.rglob("*.gd"))
MAIN = f"""extends Node
func loaded() -> Array:
	return {json.dumps(SCRIPTS)}.filter(
		func(it: String) -> bool: return ResourceLoader.has_cached("res://addons/gmcp/" + it)
	)
func _exit_tree() -> void:
	print(JSON.stringify(loaded()))
"""
REGISTER = """extends RefCounted
func register(mcp: Node) -> void:
	for command in ["own", "input", "pause"]:
		mcp.register_command(command, "", {}, answer)
func answer(_args: Dictionary) -> String:
	return "ours"
"""


@pytest.mark.parametrize("files", [{}, {"mcp/register.gd": REGISTER}], ids=["plain", "extended"])
def test_an_idle_game_has_loaded_no_command_and_nothing_of_the_editor(project, by_hand, files):
    status, output = by_hand(project({"main.gd": MAIN} | files), "--quit-after", "10").end()
    loaded = json.loads(output)
    assert status == 0
    assert "runtime.gd" in loaded
    unwanted = ("commands.gd", "editor/", "find/", "input", "dispatcher.gd", "coercion.gd")
    assert [it for it in loaded if any(part in it for part in unwanted)] == []


def test_input_and_queries_are_listed_at_once_and_loaded_when_they_run(project):
    wire = Wire(project({"main.gd": MAIN}).start())
    scripts = {
        "node_find": "game/find/query.gd",
        "wait_for": "game/find/wait_commands.gd",
        "input": "game/input_events.gd",
    }
    assert set(scripts) < {it["name"] for it in wire.call("list_commands")["commands"]}
    wire.call("step")
    for command, script in scripts.items():
        assert script not in wire.run("loaded")
        wire.call(command, **({"key": "A"} if command == "input" else {"path": "."}))
        assert script in wire.run("loaded")
    assert "game/find/click_commands.gd" not in wire.run("loaded")


def test_what_a_project_registers_before_any_client_replaces_a_built_in(project, by_hand):
    game = by_hand(project({"mcp/register.gd": REGISTER}))
    wire = Wire(game.row())
    names = [it["name"] for it in wire.call("list_commands")["commands"]]
    assert (names[0], names[-1]) == ("scene_tree", "own")
    assert [wire.call(it) for it in ("own", "input", "pause")] == ["ours"] * 3
    wire.call("quit")
    assert game.end() == (0, "")


def test_a_built_in_can_be_withdrawn_before_any_client(project, by_hand):
    main = 'extends Node\nfunc _ready() -> void:\n\tprint(Gmcp.unregister_command("input"))\n'
    game = by_hand(project({"main.gd": main}))
    wire = Wire(game.row())
    assert wire.attempt("input", key="A")["code"] == "UNKNOWN_COMMAND"
    wire.call("quit")
    assert game.end() == (0, "true")


def test_a_command_whose_script_has_gone_is_refused_until_that_is_back(project):
    case = project()
    wire = Wire(case.start()).hold(1)
    (case.root / "addons/gmcp/game/find_commands.gd").unlink()
    reply = wire.attempt("node_find", path=".")
    assert (reply["code"], reply["ran"]) == ("COMMAND_FAILED", False)
    assert wire.call("get_errors", scope="lease")["errors"] == []
    shutil.copy(ADDON / "game/find_commands.gd", case.root / "addons/gmcp/game")
    assert wire.call("node_find", path=".")["nodes"]


def test_a_game_that_cannot_load_its_server_hangs_up_and_tries_again(project, by_hand):
    case = project()
    game = by_hand(case)
    row = game.row()
    shutil.rmtree(case.root / "addons/gmcp")
    assert Wire(row).lines.readline() == ""
    shutil.copytree(ADDON, case.root / "addons/gmcp")
    Wire(row).call("quit")
    status, output = game.end()
    assert status == 0
    assert "cannot load the scripts that serve a client" in output
