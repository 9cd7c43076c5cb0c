"""What one holder did through gmcp does not reach the next."""

import pytest
from wire import Wire

FILES = {
    "main.gd": """extends Node2D
var score := 0
func state():
	return [Engine.time_scale, Input.is_action_pressed("ui_right")]
func pause_menu():
	get_tree().paused = true
	Engine.time_scale = 0.5
func begin_match():
	var world := Node.new()
	world.name = "Match"
	get_tree().root.add_child(world)
	Input.mouse_mode = Input.MOUSE_MODE_CAPTURED
func is_captured():
	return Input.mouse_mode == Input.MOUSE_MODE_CAPTURED
""",
    "level.tscn": '[gd_scene format=3]\n[node name="Level" type="Node2D"]\n',
    "broken.tscn": "[gd_scene format=3]\n[node nonsense\n",
}
UNTOUCHED = [False, 1, False]


@pytest.fixture(params=["real", "stepped"])
def game(project, request):
    return Wire(project(FILES).start("--clock", request.param))


def state(game):
    return [game.call("performance")["paused"], *game.run("state")]


def meddle(game):
    assert game.call("step", frames=10, pause=False) == {"frames": 10, "paused": False}
    game.call("input", action="ui_right", pressed=True)
    game.call("time_scale", value=3)
    game.call("pause")
    assert state(game) == [True, 3, True]


def test_a_new_holder_inherits_nothing_unless_both_leases_are_implicit(game):
    meddle(game.hold(1))
    assert state(game.hold(2)) == UNTOUCHED
    meddle(game)
    assert state(game.hold(3, None)) == UNTOUCHED
    meddle(game)
    assert state(game.hold(4, None)) == [True, 3, True]
    assert game.call("change_scene", file_path="level.tscn") == {"scene": "res://level.tscn"}
    assert game.hold(5).get("name") == "Main"
    assert state(game) == UNTOUCHED


def test_a_reset_also_ends_the_games_own_pause(game):
    meddle(game.hold(1))
    game.call("change_scene", file_path="res://level.tscn")
    assert game.call("reset_game") == {"scene": "res://main.tscn"}
    assert state(game) == UNTOUCHED
    game.call("node_set", path=".", property="score", value=5)
    game.run("pause_menu")
    assert game.hold(2).get("score") == 5
    game.call("reset_game")
    assert (state(game), game.get("score")) == (UNTOUCHED, 0)
    game.run("pause_menu")
    game.hold(3, "reset").call("reload_scene")
    assert state(game.hold(4)) == UNTOUCHED


def test_a_reset_frees_the_mouse_and_names_what_it_had_to_keep(project):
    game = Wire(project(FILES).start(window=True))
    game.run("begin_match")
    assert game.run("is_captured")
    assert game.call("reset_game")["kept"] == ["/root/Match"]
    assert not game.run("is_captured")


def test_change_scene_refuses_what_it_cannot_load(project):
    game = Wire(project(FILES).start())
    codes = {
        "none.tscn": "NOT_FOUND",
        "main.gd": "NOT_FOUND",
        "../x.tscn": "PATH_DENIED",
        "broken.tscn": "COMMAND_FAILED",
    }
    assert {it: game.attempt("change_scene", file_path=it)["code"] for it in codes} == codes
    assert game.get("name") == "Main"


def test_a_pools_reset_leaves_no_pause_or_held_key(project):
    case = project(FILES)
    case.start("--reset", "reload_scene")
    first = case.gmcp("lease", "acquire")["lease"]
    case.call("input", "--lease", first, action="ui_right", pressed=True)
    case.call("step", "--lease", first, frames=2)
    case.gmcp("lease", "release", first)
    assert case.call("node_call", path=".", method="state")["value"] == UNTOUCHED[1:]
    assert not case.call("performance")["paused"]
