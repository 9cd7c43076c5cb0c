"""`pause` and `step` hold the whole game, and leave its own pause to it."""

import pytest
from wire import Wire

GAME = """extends Node
var ticks := 0
var menu_ticks := 0
var exploded := false
var sound := AudioStreamPlayer.new()
func _ready():
	var wave := AudioStreamWAV.new()
	var silence := PackedByteArray()
	silence.resize(60 * wave.mix_rate)
	wave.data = silence
	sound.stream = wave
	sound.name = "Sound"
	add_child(sound)
	get_tree().physics_frame.connect(func(): menu_ticks += 1)
func _physics_process(_delta): ticks += 1
func light(): get_tree().create_timer(0.5).timeout.connect(func(): exploded = true)
func set_menu(open): get_tree().paused = open
"""


def think(game, machine, ms=1000):
    until = game.call("performance")["uptime_ms"] + ms
    machine.wait_until(lambda: game.call("performance")["uptime_ms"] > until)


def test_a_pause_stops_timers_frames_and_sounds(project, machine):
    game = Wire(project({"main.gd": GAME}).start())
    assert game.call("pause") == {"paused": True}
    game.run("light")
    game.run("play", path="Sound")
    frames = game.call("performance")["process_frames"]
    think(game, machine, 2000)
    assert game.call("performance")["process_frames"] == frames
    assert not game.get("exploded")
    assert game.run("get_playback_position", path="Sound") < 1
    assert game.run("can_process")
    game.call("pause", paused=False)
    game.call("wait_for", path=".", property="exploded", equals=True, timeout_ms=60_000)
    position = {"path": "Sound", "method": "get_playback_position", "timeout_ms": 60_000}
    game.hold(1).call("wait_for", above=1, **position)


@pytest.mark.parametrize("clock", ["real", "stepped"])
def test_a_step_leaves_the_games_own_pause_alone(project, clock):
    game = Wire(project({"main.gd": GAME}).start("--clock", clock))
    game.call("pause")
    game.run("set_menu", True)
    ticks, menu_ticks = game.get("ticks"), game.get("menu_ticks")
    assert game.call("step", frames=7) == {"frames": 7, "paused": True, "paused_by_game": True}
    assert (game.get("ticks"), game.get("menu_ticks")) == (ticks, menu_ticks + 7)
    assert game.call("pause", paused=False)["paused_by_game"]
    game.call("pause")
    game.run("set_menu", False)
    assert game.call("step", frames=3) == {"frames": 3, "paused": True}
    assert game.get("ticks") == ticks + 3


def test_a_scene_that_is_loaded_under_a_pause_starts_the_same_each_time(project):
    game = Wire(project({"main.gd": GAME}).start())
    game.call("pause")
    for _ in range(3):
        game.call("reload_scene")
        assert game.get("ticks") == 1
        game.call("change_scene", file_path="main.tscn")
        assert game.get("ticks") == 2


def test_only_the_holders_wait_runs_a_paused_game(project):
    row = project({"main.gd": GAME}).start()
    game, reader = Wire(row).hold(1), Wire(row)
    game.call("pause")
    game.run("light")
    ticks, exploded = game.get("ticks"), {"path": ".", "property": "exploded", "equals": True}
    reply = reader.attempt("wait_for", timeout_ms=200, **exploded)
    assert (reply["code"], "paused" in reply["hint"]) == ("WAIT_TIMEOUT", True)
    assert game.get("ticks") == ticks
    reader.send("wait_for", timeout_ms=60_000, **exploded)
    game.call("wait_for", timeout_ms=60_000, **exploded)
    assert reader.receive()["success"]
    assert game.call("performance")["paused"]
