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


@pytest.mark.linux("a virtual display")
def test_a_clean_start_has_no_errors_whatever_the_drivers_say(project):
    case = project()
    # Without a sound card, as on a build machine, ALSA logs errors.
    godot = ("godot", "--path", case.root, "--audio-driver", "ALSA")
    game = Wire(case.gmcp("run", "--detach", "--display", "virtual", "--", *godot)[0])
    assert game.entry["errors"] == "fail"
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


MUTED = "[application]\nrun/disable_stderr=true\n"
MUTER = "extends Node\nfunc {}():\n\tEngine.print_error_messages = false\n"


@pytest.mark.parametrize("muter", [None, "_init", "_enter_tree", "_ready"])
def test_a_launched_game_cannot_switch_its_errors_off(project, muter):
    script = """func _ready():
	push_error("start")
	Engine.print_error_messages = false
	add_child(Node.new())
	push_error("expected")
	Engine.print_error_messages = true
"""
    files = {"main.gd": GAME + script, "early.gd": MUTER.format(muter)}
    case = project(files, EARLY if muter else MUTED)
    game = Wire(case.start())
    game.run("complain", "in play")
    assert messages(game, "all") == ["start", "in play"]


def test_a_game_started_by_hand_is_silent_until_it_is_held(project, by_hand):
    process = by_hand(project({"main.gd": GAME}, MUTED))
    game = Wire(process.row())
    game.run("complain", "unheld")
    game.hold(1).run("complain", "held")
    assert messages(game, "all") == ["held"]
    game.call("quit")
    assert process.end()[1].startswith("ERROR: held")


@pytest.mark.parametrize("body", ["return deep()", "return 1 + deep()"])
def test_endless_recursion_is_a_stack_overflow_at_its_line(project, body):
    game = Wire(project({"main.gd": f"extends Node\nfunc deep():\n\t{body}\n"}).start())
    for fence in (1, 2):
        error = game.hold(fence).attempt("node_call", path=".", method="deep")["error"]
        assert error.startswith("Stack overflow") and "res://main.gd:" in error
        errors = game.call("get_errors", scope="lease", limit=5000)["errors"]
        [overflow] = [it for it in errors if it["message"].startswith("Stack overflow")]
        assert overflow["file"] == "res://main.gd"
        assert not any("underflow" in it["message"] for it in errors)


def test_an_overflow_is_named_without_a_log_file_too(project, by_hand):
    script = "extends Node\nfunc deep():\n\treturn deep()\n"
    case = project({"main.gd": script}, "[debug]\nfile_logging/enable_file_logging.pc=false\n")
    game = Wire(by_hand(case).row()).hold(1)
    assert game.attempt("node_call", path=".", method="deep")["error"].startswith("Stack overflow")
    [message] = messages(game, "lease")
    assert message.startswith("Stack overflow")


def test_what_only_headless_causes_is_the_drivers(project):
    script = """extends Node
func correct():
	DisplayServer.keyboard_get_keycode_from_physical(KEY_W)
	get_viewport().get_texture().get_image()
	shade("vec4 at(sampler2D t) { return texture(t, vec2(0)); }", "COLOR = at(TEXTURE);")
func shade(helper, body):
	var shader := Shader.new()
	shader.code = "shader_type canvas_item; %s void fragment() { %s }" % [helper, body]
	shader.get_rid()
"""
    game = Wire(project({"main.gd": script}).start()).hold(1)
    game.run("correct")
    assert [it["source"] for it in game.call("get_errors")["errors"]] == ["driver"] * 3
    game.run("shade", "", "COLOR = nonsense;")
    assert any("nonsense" in it for it in messages(game, "lease"))


def test_a_holder_does_not_answer_for_a_reader(project):
    script = 'extends Node\nvar bad:\n\tget:\n\t\tpush_error("getter")\n\t\treturn 1\n'
    register = """extends Node
func register(mcp):
	mcp.register_command("look", "Look.", {}, look, {"access": "read"})
func look(_args):
	push_error("before")
	await get_tree().process_frame
	push_error("after")
"""
    row = project({"main.gd": script, "mcp/register.gd": register}).start()
    holder, reader = Wire(row).hold(1), Wire(row)
    holder.send("wait_for", path="Nowhere", timeout_ms=600_000)
    reader.get("bad")
    reader.call("look")
    reader.attempt("wait_for", path=".", property="bad", equals=2, timeout_ms=200)
    assert set(messages(reader, "all")) == {"getter", "before", "after"}
    assert messages(reader, "lease") == []
    reader.hold(1).get("bad")
    reader.call("look")
    assert messages(reader, "lease") == ["getter", "before", "after"]


def test_a_malformed_path_is_refused_without_an_engine_error(project):
    game = Wire(project().start()).hold(1)
    for command, args in [
        ("node_get", {"path": "Hud::text"}),
        ("node_get", {"path": ".", "property": "name::x"}),
        ("node_set", {"path": ".", "property": "name::x", "value": 1}),
        ("scene_tree", {"path": "Hud::text"}),
        ("node_find", {"path": "Hud::text"}),
        ("wait_for", {"path": ".", "property": "name::x"}),
    ]:
        assert game.attempt(command, **args)["code"] == "INVALID_PARAMS"
    assert messages(game, "all") == []
