"""Which errors the addon sees, where it places them, and whom it charges."""

import pytest
from wire import Wire

GAME = """extends Node2D
func complain(text):
	push_error(text)
func miss():
	get_node("Nowhere")
func flood():
	for i in 1100:
		push_warning("noise")
"""
EARLY = '[autoload]\nEarly="*res://early.gd"\n'


def messages(game, scope):
    return [it["message"] for it in game.call("get_errors", scope=scope, limit=5000)["errors"]]


def test_a_clean_start_has_no_errors_whatever_the_drivers_say(project):
    case = project()
    # Without a sound card, as on a build machine, ALSA logs errors.
    godot = ("godot", "--path", case.root, "--audio-driver", "ALSA")
    game = Wire(case.gmcp("run", "--detach", "--display", "virtual", "--", *godot)[0])
    assert game.entry["errors"] == "warn"
    assert "start_errors" not in game.entry
    assert [it for it in game.call("get_errors")["errors"] if it["source"] != "driver"] == []


def test_a_parse_error_in_the_main_scene_is_in_the_entry(project):
    game = Wire(project({"main.gd": "extends Node2D\nfunc broken(:\n"}).start())
    assert game.entry["start_errors"]["first"][0].startswith("res://main.gd:2: Parse Error: ")
    errors = game.call("get_errors", scope="start")["errors"]
    assert game.entry["start_errors"]["count"] == len(errors)
    assert {it["during"] for it in errors} == {"start"}


def test_errors_from_before_the_addon_loads_come_from_the_log_file(project):
    files = {
        "early.gd": 'extends Node\nfunc _init():\n\tpush_error("two\\nlines")\n',
        "broken.gd": "extends Node\n\nfunc broken(:\n",
    }
    game = Wire(project(files, EARLY + 'Broken="*res://broken.gd"\n').start())
    first, second = game.entry["start_errors"]["first"][:2]
    assert first == "res://early.gd:3: two\nlines"
    assert second.startswith("res://broken.gd:3: Parse Error: ")
    assert messages(game, "all").count("two\nlines") == 1


def test_an_error_points_into_the_game_and_gmcps_own_are_not_the_games(project):
    game = Wire(project({"main.gd": GAME}).start()).hold(1)
    game.run("miss")
    game.run("get_child", 7)
    [error] = game.call("get_errors", scope="lease")["errors"]
    assert (error["file"], error["line"], error["during"]) == ("res://main.gd", 5, "play")
    assert error["stack"] == [{"function": "miss", "file": "res://main.gd", "line": 5}]
    assert [it["source"] for it in game.call("get_errors")["errors"]] == ["game", "gmcp"]


def test_a_signal_that_is_wired_wrongly_is_the_games_error(project):
    script = "extends Node\nsignal go\nfunc _ready():\n\tgo.connect(set_name)\n"
    game = Wire(project({"main.gd": script}).start()).hold(1)
    game.run("emit_signal", "go")
    [message] = messages(game, "lease")
    assert "set_name" in message


def test_each_holder_answers_for_its_own_errors_and_no_flood_hides_them(project):
    script = GAME + 'func _ready():\n\tpush_error("start")\n'
    game = Wire(project({"main.gd": script}).start())
    game.run("complain", "before")
    game.hold(1).run("complain", "first")
    assert messages(game, "lease") == ["start", "before", "first"]
    game.hold(2, "reset").run("complain", "reset")
    game.hold(3).run("complain", "second")
    errors = game.call("get_errors", scope="lease")["errors"]
    assert [it["during"] for it in errors] == ["start", "reset", "play"]
    page = game.call("get_errors", scope="lease", limit=2)
    rest = game.call("get_errors", scope="lease", offset=page["next_offset"])
    assert (page["errors"] + rest["errors"], rest["has_more"]) == (errors, False)
    game.run("flood")
    assert messages(game, "lease")[:4] == ["start", "reset", "second", "noise"]
    assert messages(game.hold(4), "lease") == messages(game, "start") == ["start"]


@pytest.mark.parametrize("body", ["pass", "OnlyInBlazium.register_tool()"])
def test_a_register_script_for_blazium_is_left_alone(project, body):
    script = f"extends Node\nfunc register() -> void:\n\t{body}\n"
    game = Wire(project({"mcp/register.gd": script}).start())
    assert messages(game, "all") == []
