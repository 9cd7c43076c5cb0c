"""A Signal is a value like any other. Only a coroutine is waited for."""

from wire import Wire

GAME = """extends Node
signal died
var death: Signal:
	get:
		return died
func when_dead() -> Signal:
	return died
func later():
	await get_tree().process_frame
	await get_tree().process_frame
	return died
func _ready():
	Gmcp.register_command("now", "Now.", {}, func(_args): return {"value": died})
	Gmcp.register_command("bare", "Bare.", {}, func(_args): return died)
	Gmcp.register_command("later", "Later.", {}, func(_args): return await later())
	Gmcp.register_command("wrong", "Wrong.", {}, func(_number: int): pass)
"""


def test_a_returned_signal_is_answered_and_blocks_nothing(project):
    game = Wire(project({"main.gd": GAME}).start()).hold(1)
    signal = game.call("now")["value"]
    assert game.run("when_dead") == game.run("later") == game.get("death") == signal
    assert game.call("bare") == game.call("later") == signal
    assert game.call("wait_for", path=".", property="death")["value"] == signal
    assert game.attempt("wrong")["code"] == "SCRIPT_ERROR"
    game.call("step")
