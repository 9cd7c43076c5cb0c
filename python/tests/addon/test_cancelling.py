"""A command that still waits never acts once its caller has given up, and frees the game."""

import json

import pytest
from wire import Wire

GAME = """extends Node2D
signal go
var acts := 0

func _ready():
	Gmcp.register_command("own", "", {}, _own)
	Gmcp.register_command("go", "", {}, func(_args): go.emit(), {"access": "read"})
	Gmcp.register_command("stall", "", {}, _stall, {"access": "read"})

func offer():
	var field := LineEdit.new()
	field.name = "Field"
	field.gui_input.connect(func(event): acts += int(event is InputEventMouseButton))
	add_child(field)

func _own(_args):
	var cancellation = Gmcp.cancellation()
	await go
	acts += int(not cancellation.is_requested())

# The frame that points at the field lasts until the file is there.
func _stall(args):
	offer()
	await $Field.mouse_entered
	FileAccess.open(args["file"] + ".stalled", FileAccess.WRITE).close()
	while not FileAccess.file_exists(args["file"]):
		OS.delay_msec(5)
"""
FIELD = {"name": "Field", "timeout_ms": 600_000}


def await_busy(machine, game):
    machine.wait_until(lambda: game.call("gmcp.status")["busy"])


def assert_free_and_untouched(game):
    game.run("offer")
    game.call("step", frames=10)
    assert game.get("acts") == 0


@pytest.mark.parametrize("way", ["cancel", "hang up", "force"])
@pytest.mark.parametrize(
    ("command", "args", "clock"),
    [
        ("node_click", {}, "real"),
        ("node_fill", {"value": "x"}, "real"),
        ("wait_for", {}, "stepped"),
    ],
)
def test_a_wait_ends_with_its_caller(project, machine, way, command, args, clock):
    row = project({"main.gd": GAME}).start("--clock", clock)
    caller, game = Wire(row), Wire(row)
    caller.send(command, **FIELD, **args)
    await_busy(machine, game)
    if way == "cancel":
        caller.send("gmcp.cancel", id=1)
        assert {caller.receive().get("code") for _ in range(2)} == {"CANCELLED", None}
    elif way == "hang up":
        caller.close()
    else:
        game.envelope = {"force": True}
    assert_free_and_untouched(game)


def test_a_click_that_timed_out_never_lands_and_the_pause_stays(project):
    case = project({"main.gd": GAME})
    game = Wire(case.start())
    game.call("pause")
    assert case.refused("node_click", "--timeout", "1s", **FIELD)["code"] == "OUTCOME_UNKNOWN"
    assert case.call("performance")["paused"]
    assert_free_and_untouched(game)


def test_a_cancellation_during_the_last_frame_before_the_click_counts(project, machine, tmp_path):
    row = project({"main.gd": GAME}).start()
    caller, game, file = Wire(row), Wire(row), tmp_path / "go-on"
    caller.send("node_click", **FIELD)
    await_busy(machine, game)
    game.send("stall", file=str(file))
    machine.wait_until(file.with_suffix(".stalled").exists)
    caller.send("gmcp.cancel", id=1)
    file.touch()
    assert game.receive()["success"]
    assert "CANCELLED" in [caller.receive().get("code") for _ in range(2)]
    assert game.get("acts") == 0


def test_a_request_that_is_cancelled_before_its_turn_never_runs(project):
    game = Wire(project({"main.gd": GAME}).start())
    token = {"token": game.entry["token"]}
    requests = [
        {"id": "a", "command": "node_set", "args": {"path": ".", "property": "acts", "value": 1}},
        {"id": "b", "command": "gmcp.cancel", "args": {"id": "a"}},
    ]
    game.socket.sendall("".join(json.dumps(it | token) + "\n" for it in requests).encode())
    assert [game.receive().get("code") for _ in requests] == ["CANCELLED", None]
    assert game.get("acts") == 0


def test_a_projects_handler_can_ask_and_only_its_own_caller_can_cancel(project, machine):
    row = project({"main.gd": GAME}).start()
    caller, other = Wire(row), Wire(row)
    for canceller in other, caller:
        caller.send("own")
        await_busy(machine, other)
        canceller.call("gmcp.cancel", id=1)
        other.call("go")
        assert caller.receive()["success"]
        assert other.get("acts") == 1
