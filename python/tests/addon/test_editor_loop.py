"""An agent writes, wires, plays and reads what went wrong, without leaving the editor."""

import json

from editing import PROBE, Agent, resource, scene

COIN = """extends Area2D
signal collected(worth: int)
@export var worth := 1
var is_taken := false
func _ready() -> void:
	collected.emit.call_deferred(worth)
"""
MAIN = """extends Node2D
func _on_collected(worth: int) -> void:
	print("collected ", worth)
	for i in 3:
		push_error("too rich")
func _picky(_a: int, _b: int) -> void:
	pass
"""


def test_a_scene_is_made_wired_played_and_its_errors_read(project, machine):
    game = project(PROBE | {"lost.tscn": "[gd_scene", "coin.gd": COIN})
    row = game.start(flags=["--editor"])
    ada = Agent(row, "ada")

    def write(name, text):
        (game.root / name).write_text(text)

    def errors(of):
        found = ada.call("get_errors", of=of)["errors"]
        return [(it["file"], it["line"], it["message"], it["count"]) for it in found]

    assert ada.call("get_output") | {"lines": [], "playtest": "none"} == ada.call("get_output")
    ada.call("scene_new", file_path="items/gold_coin.tscn", type="Area2D")
    assert ada.get("name") == "GoldCoin"
    for path, kind, cause in [
        ("main.tscn", "Node", "already exists"),
        ("x.gd", "Node", ".tscn"),
        ("x.tscn", "Texture2D", "not a class of node"),
    ]:
        ada.refused("scene_new", "INVALID_PARAMS", cause, file_path=path, type=kind)
    ada.refused("scene_new", "PATH_DENIED", file_path="res://../x.tscn", type="Node")
    assert not list(game.root.parent.rglob("x.*"))

    attach = {"path": ".", "property": "script", "value": "coin.gd"}
    write("coin.gd", COIN + "\tmisspelt()\n")
    ada.refused("node_set", "SCRIPT_ERROR", "res://coin.gd:7", "misspelt", **attach)
    assert ada.get("script") is None
    checked = ada.call("script_check")
    assert not checked["ok"]
    assert [(it["file"], it["line"]) for it in checked["errors"]] == [("res://coin.gd", 7)]
    assert ("res://coin.gd", 7) in [it[:2] for it in errors("editor")]
    write("coin.gd", COIN + "\tprint(Purse.SIZE)\n")
    (game.root / "new").mkdir()
    write("new/purse.gd", "class_name Purse\nextends Sprite2D\nconst SIZE := 3\n")
    assert ada.call("script_check", file_path="coin.gd")["ok"]
    assert "coin.gd" not in str(errors("editor"))
    ada.refused(
        "node_set", "INVALID_PARAMS", "extends Sprite2D", **attach | {"value": "new/purse.gd"}
    )
    ada.call("node_set", **attach)

    # Each example is accepted as it stands.
    ada.add("Shape", "CollisionShape2D")
    for name in ["shape", "position", "modulate", "transform", "disabled", "material"]:
        error = ada.refused("node_set", "INVALID_PARAMS", path="Shape", property=name, value=7)
        example = json.JSONDecoder().raw_decode(error["error"].split("Example: ")[1])[0]
        ada.set("Shape", name, example)
    enum = {"path": "Shape", "property": "process_mode", "value": "always"}
    ada.refused("node_set", "INVALID_PARAMS", "3 for Always", **enum)
    ada.refused("node_add", "INVALID_PARAMS", '{"parent":"...","type":"...","name":"..."}')
    ada.set("Shape", "shape", resource("CircleShape2D", radius=8))
    ada.call("scene_save")
    ada.call("scene_new", file_path="big.tscn", type="items/gold_coin.tscn")
    ada.set(".", "worth", 5)
    ada.refused("node_set", "NOT_FOUND", "@export", path=".", property="is_taken", value=True)
    ada.call("scene_save")

    ada.open("main.tscn")
    ada.add("Coin", "big.tscn")
    link = {"from": "Coin", "signal": "collected", "to": ".", "method": "_on_collected"}
    ada.refused("signal_connect", "NOT_FOUND", "func _on_collected(worth):", "main.gd", **link)
    ada.refused("signal_connect", "NOT_FOUND", "collected", **link | {"signal": "taken"})
    write("main.gd", MAIN)
    ada.refused("signal_connect", "INVALID_PARAMS", "needs 2", **link | {"method": "_picky"})
    assert ada.call("signal_connect", **link) == {"changed": True, "scene": "res://main.tscn"}
    assert not ada.call("signal_connect", **link)["changed"]
    vanish = link | {"to": "Coin", "method": "hide"}
    assert ada.call("signal_connect", **vanish)["dropped_arguments"] == 1
    ada.add("Plain", "Node2D")
    ada.refused("signal_connect", "NOT_FOUND", "a script, attach that", **link | {"to": "Plain"})
    assert ada.call("signal_connect", **vanish | {"to": "Plain"})["changed"]

    def has_collected():
        return errors("playtest") == [("res://main.gd", 5, "too rich", 3)]

    ids = set()
    for restarts in [False, True, True]:
        played = ada.call("play")
        assert played.get("restarted", False) == restarts
        ids.add(played["instance"])
        machine.wait_until(has_collected)
        assert Agent({"id": played["instance"]}).get("visible", "Coin") is False
    assert len(ids) == 3
    ada.call("stop")
    output = ada.call("get_output")
    assert "collected 5" in output["lines"] and output["playtest"] == "ended" and has_collected()

    ada.refused("play", "COMMAND_FAILED", "has ended", "lost.tscn", scene="lost.tscn")
    assert "lost.tscn" in str(errors("playtest")) and "too rich" not in str(errors("all"))

    ada.person("editor.play_main_scene()")
    machine.wait_until(has_collected)
    ada.call("stop", force=True)
    write("main.gd", "extends Node2D\nfunc (\n")
    ada.person("editor.play_main_scene()")
    machine.wait_until(lambda: ada.call("get_errors")["playtest"] == "halted")
    assert "Parser Error" in ada.call("get_errors")["halted_by"]
    assert "res://main.gd:2" in ada.call("play", force=True)["errors"][0]

    write(
        "crash.gd",
        'extends Node\nfunc _init():\n\tprint("last words")\n\tOS.kill(OS.get_process_id())\n',
    )
    write(
        "crash.tscn",
        scene('[node name="N" type="Node"]', 'script = ExtResource("s")', s="crash.gd"),
    )
    ada.refused("play", "COMMAND_FAILED", "has ended", scene="crash.tscn")
    assert ada.call("get_output", limit=1)["lines"] == ["last words"]

    ada.person("print('from a tool')")
    assert "from a tool" in ada.call("get_output", of="editor")["lines"]


def test_a_log_that_cannot_be_read_is_an_error(project):
    game = project(PROBE | {"main.gd": 'extends Node\nfunc _ready():\n\tpush_error("ouch")\n'})
    ada = Agent(game.start(flags=["--editor"]), "ada")
    ada.call("play")
    assert "ouch" in str(ada.call("get_errors", of="playtest")["errors"])
    # The read has to switch safe saving off on Windows, and must not leave it so.
    assert ada.person("saves_safely()")

    def is_refused():
        for command in ["get_errors", "get_output"]:
            ada.refused(command, "COMMAND_FAILED", "cannot read", log.name)
        ada.call("get_errors", of="editor")

    [log] = (game.root / ".godot/editor").glob("gmcp-playtest-*.log")
    log.unlink()
    log.mkdir()
    is_refused()
    log.rmdir()
    ada.call("stop")
    is_refused()
