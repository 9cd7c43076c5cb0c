"""A pool's game stands still until it is needed, and any game ends when gmcp closes it."""

import time

import psutil
import pytest
from wire import Wire

GAME = """extends Node
var deltas := []
var steps := [0]
func _ready():
	Gmcp.register_command("own_reset", "", {}, func(_args): get_tree().reload_current_scene())
func _physics_process(_delta):
	steps[-1] += 1
func _process(delta):
	deltas.append(delta)
	steps.append(0)
func variable():
	return OS.has_environment("GMCP_WAITS")
func limit():
	return Engine.max_physics_steps_per_frame
"""
CLOSES = """extends Node
func _ready():
	get_tree().auto_accept_quit = OS.has_environment("ACCEPTS")
	get_window().close_requested.connect(print.bind("signal"))
	var dialog := AcceptDialog.new()
	dialog.canceled.connect(print.bind("cancelled"))
	add_child(dialog)
func _notification(what):
	if what == NOTIFICATION_WM_CLOSE_REQUEST:
		print("notified")
		print.call_deferred("deferred")
"""


def keep_house(game):
    """For half a second, in which a running game would play 30 physics frames."""
    until = time.monotonic() + 0.5
    while time.monotonic() < until:
        for command in "list_commands", "gmcp.status", "gmcp.prompts":
            game.call(command)


def assert_runs(game, machine):
    first = len(game.get("deltas"))
    machine.wait_until(lambda: len(game.get("deltas")) > first + 20)


def test_a_game_waits_for_its_first_command_and_makes_up_no_time(project, by_hand, machine):
    game = Wire(by_hand(project({"main.gd": GAME}), GMCP_WAITS=1).row())
    assert game.entry["waits"] is True
    keep_house(game.hold(5))
    assert game.hold(4).attempt("gmcp.begin")["code"] == "LEASE_LOST"
    keep_house(game.hold(5))
    assert len(game.get("deltas")) == 1
    assert_runs(game, machine)
    # The frame that was held has its delta from before. The next is the first to see the gap.
    assert game.get("steps")[2] == 1
    assert 0 < game.get("deltas")[2] < 3 / 60
    assert (game.run("limit"), game.run("variable")) == (8, False)


def test_a_waiting_game_rests_until_gmcp_begin(project, by_hand, machine):
    printing = GAME.replace("\tsteps.append(0)", "\tprinterr('frame')")
    started = by_hand(project({"main.gd": printing}), GMCP_WAITS=1)
    game = Wire(started.row())
    # Far above the real cost, and far below that of spinning, also on a busy machine.
    process = psutil.Process(game.entry["pid"])
    machine.wait_until(lambda: process.cpu_percent(interval=1) < 10)
    assert started.log.read_text().count("frame") == 1
    assert game.hold(1).call("gmcp.begin") == {}
    machine.wait_until(lambda: started.log.read_text().count("frame") > 20)


@pytest.mark.parametrize("reset", ["reset_game", "reload_scene", "own_reset"])
def test_it_waits_again_after_each_reset(project, by_hand, machine, reset):
    game = Wire(by_hand(project({"main.gd": GAME}), GMCP_WAITS=1).row())
    for fence in 1, 3:
        game.hold(fence, "reset").call(reset)
        keep_house(game)
        assert len(game.hold(fence + 1).get("deltas")) <= 4
        assert_runs(game, machine)


def test_a_reset_that_ends_late_does_not_stop_the_next_holders_game(project, by_hand, machine):
    row = by_hand(project({"main.gd": GAME}), GMCP_WAITS=1).row()
    reset, game = Wire(row).hold(1, "reset"), Wire(row)
    reset.send("step", frames=30, pause=False)
    machine.wait_until(lambda: game.call("gmcp.status")["busy"])
    game.hold(2).call("gmcp.begin")
    reset.receive()
    before = len(game.get("deltas"))
    keep_house(game)
    assert len(game.get("deltas")) > before + 4


def test_the_stepped_clock_only_answers_gmcp_begin(project, by_hand):
    case = project({"main.gd": GAME})
    game = Wire(by_hand(case, "--fixed-fps", "60", GMCP_WAITS=1, GMCP_CLOCK="stepped").row())
    assert "waits" not in game.entry
    assert game.hold(1).call("gmcp.begin") == {}
    keep_house(game)
    assert len(game.get("deltas")) == 1


@pytest.mark.parametrize("accepts", [{"ACCEPTS": 1}, {}], ids=["accepts", "refuses"])
@pytest.mark.parametrize("state", ["running", "paused", "waiting", "stepped"])
def test_gmcp_close_runs_the_games_own_code_and_ends_it(project, by_hand, state, accepts):
    variables = {"waiting": {"GMCP_WAITS": 1}, "stepped": {"GMCP_CLOCK": "stepped"}}
    started = by_hand(project({"main.gd": CLOSES}), **variables.get(state, {}), **accepts)
    game = Wire(started.row())
    if state == "paused":
        game.call("pause")
    assert game.call("gmcp.close") == {}
    assert started.end() == (0, "notified\nsignal\ndeferred")


def test_an_editor_refuses_gmcp_close(project):
    editor = Wire(project().start(flags=["--editor"]))
    reply = editor.attempt("gmcp.close")
    assert (reply["code"], reply["ran"]) == ("UNSUPPORTED", False)
    assert editor.call("gmcp.begin") == {}
