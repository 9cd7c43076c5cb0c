"""`act` plays its inputs in time, runs to its end, and leaves the game standing."""

import pytest
from wire import Wire

MAIN = """extends Node2D
signal jumped
var ticks := 0
var first := -1
var walked := 0
var jumps := []
var clicks := 0
var button := Button.new()
var label := Label.new()
func _ready():
	button.text = "Attack"
	button.position = Vector2(0, 50)
	button.pressed.connect(attack)
	label.name = "Status"
	label.text = "Ready"
	add_child(button)
	add_child(label)
func _physics_process(_delta):
	ticks += 1
	if Input.is_action_pressed("ui_right"):
		walked += 1
	if Input.is_action_just_pressed("ui_page_up"):
		jumps.append(walked)
		jumped.emit()
func attack():
	clicks += 1
	label.text = "Hit %d" % clicks
	button.hide()
	await get_tree().create_timer(0.3).timeout
	button.show()
func jump_count(): return jumps.size()
func is_walking(): return Input.is_action_pressed("ui_right")
"""
WALK, JUMP, ATTACK = {"action": "ui_right"}, {"action": "ui_page_up"}, {"text": "Attack"}


@pytest.fixture(params=["real", "stepped", "slow"])
def game(project, request):
    case = project({"main.gd": MAIN})
    if request.param == "slow":
        return Wire(case.start(flags=["--max-fps", "25"]))
    return Wire(case.start("--clock", request.param))


def test_inputs_keep_their_frames_and_the_game_then_stands(game):
    inputs = [WALK | {"frames": 20}, JUMP | {"frame": 5}, JUMP | {"frame": 12}]
    report = [{"path": ".", "properties": ["walked"]}]
    acted = game.call("act", inputs=inputs, frames=25, report=report)
    assert (acted["frames"], acted["report"][0]["nodes"][0]["properties"]) == (25, {"walked": 20})
    assert game.get("jumps") == [6, 13]
    ticks = game.get("ticks")
    assert game.call("act", inputs=[JUMP, JUMP, WALK | {"frames": 3}]) == {"frames": 8}
    assert (game.get("jumps")[2:], game.get("ticks")) == ([20, 20], ticks + 8)

    far = {"path": ".", "property": "walked", "above": 32}
    acted = game.call("act", inputs=[WALK | {"frames": 600}], until=far)
    assert (acted["frames"], acted["until"]["value"], game.run("is_walking")) == (10, 33, False)
    assert game.call("act", frames=4, until={"name": "Nobody"}) == {"frames": 4, "until": None}
    jumped = {"path": ".", "signal": "jumped"}
    assert game.call("act", inputs=[JUMP, WALK], until=jumped)["until"]["args"] == []

    third = {"path": ".", "method": "jump_count", "equals": len(game.get("jumps")) + 3}
    assert game.call("act", inputs=[JUMP | {"every": 5}], until=third)["frames"] == 11

    ticks = game.get("ticks")
    reply = game.attempt("act", until={"name": "Nobody"}, timeout_ms=100)
    assert (reply["code"], game.get("ticks")) == ("WAIT_TIMEOUT", ticks + 6)
    assert game.call("get_errors")["errors"] == []


def test_clicks_waits_and_snapshots(game):
    again = ATTACK | {"visible": True}
    acted = game.call("act", inputs=[{"click": ATTACK}], until=again, snapshot=True)
    assert acted["frames"] > 10, "the button was visible before the click, too"
    assert '"Hit 1"' in acted["snapshot"]
    inputs = [{"click": ATTACK}, {"wait": again}, {"click": ATTACK}]
    changes = game.call("act", inputs=inputs, until=again, snapshot="changes")["snapshot"]
    assert ("Hit 3" in changes, "Attack" in changes) == (True, False)
    changes = game.call("act", inputs=[{"click": ATTACK}], snapshot="changes")["snapshot"]
    assert changes.splitlines()[-1].startswith("gone: e")

    missing = {"click": {"text": "Flee", "timeout_ms": 50}, "frame": 2}
    reply = game.attempt("act", inputs=[WALK | {"frames": 600}, missing, {"click": ATTACK}])
    assert (reply["code"], reply["error"][:10]) == ("WAIT_TIMEOUT", "inputs[1]:")
    assert (game.get("clicks"), game.run("is_walking")) == (4, False)
    assert game.get("ticks") == game.get("ticks")


def test_a_mistake_anywhere_sends_nothing(project):
    game = Wire(project({"main.gd": MAIN}).start("--clock", "stepped"))
    ticks = game.get("ticks")
    for args, cause in [
        ({"inputs": [WALK, {"action": "fly"}]}, 'inputs[1]: there is no action "fly"'),
        ({"inputs": [WALK, {"clik": ATTACK}]}, 'has no "clik"'),
        ({"inputs": [WALK, {"click": "e1"}]}, "takes an object"),
        ({"inputs": [WALK, {"click": {"type": "Buton"}}]}, "Buton"),
        ({"inputs": [WALK, {"wait": {"path": ".", "above": 1}}]}, "needs a property"),
        ({"inputs": [WALK | {"frame": 9}], "frames": 9}, "when the act has ended"),
        ({"inputs": [WALK | {"frame": -1}]}, "the least is 0"),
        ({"inputs": [WALK | {"every": 5}]}, "needs frames or until"),
        ({"inputs": [WALK], "until": {}}, "until: the query is empty"),
        ({"inputs": [WALK], "report": [{"nam": "x"}]}, "report[0] has no"),
    ]:
        reply = game.attempt("act", **args)
        assert (reply["code"], cause in reply["error"]) == ("INVALID_PARAMS", True), reply
    assert game.get("ticks") == ticks


def test_a_cancelled_act_lets_go_and_the_next_holder_gets_a_running_game(project, machine):
    row = project({"main.gd": MAIN}).start()
    caller, game = Wire(row).hold(1), Wire(row).hold(1)
    caller.send("act", inputs=[WALK | {"frames": 3600}])
    machine.wait_until(lambda: game.get("walked") > 0)
    caller.close()
    machine.wait_until(lambda: not game.call("gmcp.status")["busy"])
    assert (game.run("is_walking"), game.call("performance")["paused"]) == (False, True)
    assert not game.hold(2).call("performance")["paused"]
