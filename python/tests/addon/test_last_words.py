"""What a game says of its errors unasked: in its replies, and in the registry as it ends."""

import json

import pytest
from wire import Wire

GAME = """extends Node
var lines := 0
func _process(_delta):
	for line in lines:
		push_error("flood %d" % line)
func complain(text):
	push_error(text)
func crash():
	OS.crash("on purpose")
"""
LATE = """extends Node
func _exit_tree():
	push_error("leaving")
func _notification(what):
	if what == NOTIFICATION_PREDELETE:
		push_error("freed")
"""


def last_words(machine, game):
    path = machine.registry / "endings" / f"{game.entry['id']}.errors.json"
    machine.wait_until(path.exists)
    assert path.stat().st_mode & 0o077 == 0
    return json.loads(path.read_text())


def logged(game):
    return game.attempt("performance").get("logged")


@pytest.mark.parametrize("is_launched", [True, False])
def test_last_words_have_the_leases_errors_to_the_very_end(project, machine, by_hand, is_launched):
    case = project({"main.gd": GAME, "late.gd": LATE}, '[autoload]\nLate="*res://late.gd"\n')
    game = Wire(case.start() if is_launched else by_hand(case).row())
    game.hold(1).run("complain", "another holder's")
    game.hold(2).run("complain", "own")
    game.run("get_child", 7)
    game.call("quit")
    words = last_words(machine, game)
    assert words["crashed"] is False
    assert [it["source"] for it in words["errors"]] == ["game", "gmcp", "game", "game"]
    own = [it["message"] for it in words["errors"] if it["source"] == "game"]
    assert own == ["own", "leaving", "freed"]


def test_a_crash_has_last_words(project, machine, by_hand):
    game = Wire(by_hand(project({"main.gd": GAME})).row()).hold(1)
    game.run("complain", "before")
    game.send("node_call", path=".", method="crash")
    words = last_words(machine, game)
    assert (words["crashed"], words["errors"][0]["message"]) == (True, "before")


def test_a_game_that_nobody_held_leaves_nothing(project, machine, by_hand):
    process = by_hand(project())
    Wire(process.row()).call("quit")
    assert process.end() == (0, "")
    assert not (machine.registry / "endings").exists()


def test_replies_tell_of_each_episode_of_errors(project):
    script = GAME + 'func _ready():\n\tpush_error("start")\n'
    game = Wire(project({"main.gd": script}).start("--clock", "stepped")).hold(1)
    assert logged(game) is None
    first = {"index": 1, "text": "res://main.gd:7: ouch", "count": 1}
    assert game.attempt("node_call", path=".", method="complain", args=["ouch"])["logged"] == [
        first
    ]
    assert game.attempt("node_get", path="Nowhere")["logged"] == [first]
    assert "logged" not in game.attempt("gmcp.status")
    for frames in (60, 61):
        game.call("step", frames=frames)
        game.run("complain", "ouch")
    assert logged(game) == [first | {"count": 2}, first | {"index": 3}]
    assert logged(game.hold(2, None))
    assert logged(game.hold(3)) is None


def test_a_flood_of_many_lines_stays_the_same_episodes(project):
    game = Wire(project({"main.gd": GAME}).start("--clock", "stepped")).hold(1)
    game.call("node_set", path=".", property="lines", value=8)
    early = game.attempt("step", frames=2)["logged"]
    late = game.attempt("step", frames=200)["logged"]
    assert [it["index"] for it in early] == [it["index"] for it in late] == list(range(8))
    assert late[0]["count"] == early[0]["count"] + 200
