"""`stand_still` holds a game under the real clock."""

import pytest
from wire import Wire

GAME = """extends Node
var frames := 0
var longest := 0.0
func _process(delta):
	frames += 1
	longest = maxf(longest, delta)
func _physics_process(_delta):
	frames += 1
"""


def stands(game, machine):
    """Whether no frame passes in a second of the game's uptime."""
    before, until = game.get("frames"), game.call("performance")["uptime_ms"] + 1000
    machine.wait_until(lambda: game.call("performance")["uptime_ms"] > until)
    return game.get("frames") == before


@pytest.mark.parametrize("waits", [0, 1])
def test_it_moves_only_for_a_command_until_it_is_let_go(project, machine, by_hand, waits):
    process = by_hand(project({"main.gd": GAME}), GMCP_WAITS=waits)
    game = Wire(process.row()).hold(1)
    game.call("stand_still")
    game.call("node_set", path=".", property="longest", value=0)
    assert stands(game, machine)
    before = game.get("frames")
    game.call("input", key="A")
    game.call("step", frames=3, pause=False)
    assert game.get("frames") > before
    assert game.get("longest") < 0.5
    assert stands(game, machine)
    game.call("stand_still", on=False)
    assert not stands(game, machine)
    game.call("stand_still")
    assert stands(game.hold(2, None), machine)
    assert not stands(game.hold(3), machine)
    game.call("stand_still")
    game.call("gmcp.close")
    assert process.end() == (0, "")


def test_a_picture_takes_no_frame(project):
    game = Wire(project({"main.gd": GAME}).start(window=True))
    game.call("stand_still")
    before = game.get("frames")
    game.call("screenshot")
    assert game.get("frames") == before


def test_it_changes_nothing_under_the_stepped_clock(project, machine):
    game = Wire(project({"main.gd": GAME}).start("--clock", "stepped"))
    before = game.get("frames")
    game.call("stand_still")
    game.call("stand_still", on=False)
    assert stands(game, machine)
    assert game.get("frames") == before
