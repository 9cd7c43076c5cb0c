"""The stepped clock and the seed."""

import subprocess
import sys

import psutil
import pytest
from wire import Wire

GAME = """extends Node2D
var physics := 0
var process := 0
var seconds := 0.0
var early := randi()
var draws := []
var deferred := false
signal never
func _ready():
	randomize()
	Gmcp.register_command("hang", "", {}, _hang, {"timeout_ms": 1})
	Gmcp.register_command("watch", "", {}, _hang, {"access": "read"})
func _physics_process(delta):
	physics += 1
	seconds += delta
func _process(_delta):
	process += 1
	if process < 4:
		draws.append(randi())
func _hang(_args):
	await never
func defer():
	(func(): set_deferred("deferred", true)).call_deferred()
func draw():
	return randi()
func window():
	return DisplayServer.window_get_native_handle(DisplayServer.WINDOW_HANDLE)
func pause_menu():
	get_tree().paused = true
"""
# What a window manager sends for the close button. An XEvent is 24 longs.
# Like Godot, it creates no atom: with no window manager, both take the missing one for 0.
CLOSE_WINDOW = """
import sys
from ctypes import CDLL, c_long, c_void_p
x = CDLL("libX11.so.6")
x.XOpenDisplay.restype = c_void_p
display, window = c_void_p(x.XOpenDisplay(None)), int(sys.argv[1])
kind, delete = (x.XInternAtom(display, it, 1) for it in (b"WM_PROTOCOLS", b"WM_DELETE_WINDOW"))
event = (c_long * 24)(33, 0, 0, 0, window, kind, 32, delete)
x.XSendEvent(display, c_long(window), 0, c_long(0), event)
x.XSync(display, 0)
"""
STEPPED = ("--clock", "stepped")


@pytest.fixture
def row(project):
    return project({"main.gd": GAME}).start(*STEPPED)


def frames(game):
    return game.get("physics"), game.get("process")


def test_frames_pass_only_for_commands_that_need_them(row):
    game = Wire(row)
    assert frames(game) == (2, 1)
    game.call("scene_tree")
    game.run("defer")
    assert game.get("deferred")
    assert frames(game) == (2, 1)
    assert game.call("step") == {"frames": 1, "paused": False}
    assert frames(game) == (3, 2)
    game.call("step", frames=5997)
    assert frames(game) == (6000, 5999)
    assert game.get("seconds") == pytest.approx(100)
    game.run("queue_free")
    assert game.attempt("wait_for", name="Main", timeout_ms=0)["code"] == "WAIT_TIMEOUT"


def test_a_step_keeps_a_pause_and_runs_the_game_only_through_a_clients(row):
    game = Wire(row)
    game.call("pause")
    assert game.call("step", frames=3)["paused"]
    assert frames(game) == (5, 4)
    game.call("pause", paused=False)
    game.run("pause_menu")
    assert game.call("step", frames=3)["paused"]
    assert frames(game) == (5, 4)


def test_a_long_step_lets_reads_in_and_keeps_its_count(row):
    game, watcher = Wire(row), Wire(row)
    game.send("step", frames=100_000)
    while (seen := watcher.get("physics")) == 2:
        pass
    assert seen < 100_002
    assert game.receive()["success"]
    assert game.get("physics") == 100_002


def test_a_handler_that_never_returns_does_not_run_the_game_for_ever(row):
    game, other = Wire(row).hold(1), Wire(row)
    for command, envelope in ("watch", {"fence": 2}), ("hang", {"fence": 2, "force": True}):
        before = other.get("physics")
        stuck = Wire(row).hold(envelope["fence"] - (command == "watch"))
        stuck.send(command)
        while other.get("physics") == before:
            pass
        game.envelope = envelope
        assert game.get("physics") == game.get("physics") == game.get("physics")
    assert "has not returned" in game.hold(3).attempt("hang")["error"]
    assert game.call("step")["frames"] == 1


def test_a_held_game_rests_republishes_its_entry_and_quits(project, machine):
    case = project({"main.gd": GAME})
    game = Wire(case.start(*STEPPED))
    process = psutil.Process(game.entry["pid"])
    # Far above the real cost, and far below that of spinning, also on a busy machine.
    assert process.cpu_percent(interval=1) < 15
    game.path.unlink()
    machine.wait_until(game.path.exists)
    assert frames(game) == (2, 1)
    game.call("quit")
    machine.wait_until(lambda: not process.is_running())


@pytest.mark.unix("it sends a signal")
def test_a_held_game_ends_on_sigterm(row, machine):
    process = psutil.Process(Wire(row).entry["pid"])
    process.terminate()
    machine.wait_until(lambda: not process.is_running())


def test_a_held_game_ends_when_its_window_is_closed(project, machine):
    game = Wire(project({"main.gd": GAME}).start(*STEPPED, window=True))
    process = psutil.Process(game.entry["pid"])
    close = [sys.executable, "-c", CLOSE_WINDOW, str(game.run("window"))]
    subprocess.run(close, env=process.environ(), check=True)
    machine.wait_until(lambda: not process.is_running())


def test_the_seed_survives_randomize_and_returns_for_each_holder_and_reset(project):
    def play(game):
        game.call("step", frames=5)
        return game.get("early"), game.get("draws"), game.run("draw")

    case = project({"main.gd": GAME})
    first, second, other = (
        Wire(case.start(*STEPPED, "--seed", seed)).hold(1) for seed in ("7", "7", "8")
    )
    played = play(first)
    assert play(second) == played
    assert all(mine != theirs for mine, theirs in zip(played, play(other), strict=True))
    first.call("seed", value=3)
    three = first.run("draw")
    first.call("seed", value=3)
    assert first.run("draw") == three
    assert first.hold(2).run("draw") == second.hold(2).run("draw") != three
    first.call("reset_game")
    assert frames(first) == (2, 1)
    assert play(first) == played
    other.call("reset_game", seed=7)
    assert play(other) == played
