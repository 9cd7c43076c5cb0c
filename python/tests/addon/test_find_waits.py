"""node_find, wait_for and signal_watch."""

import pytest

MAIN = """extends Node2D
signal scored(points, by)
signal silent
var blink := ""
var armed := false
var lives := 3
var bag := {"coins": [1, 2.0], "at": Vector2(1, 2)}
var anything: Variant

func add(node, title, properties = {}):
	node.name = title
	for key in properties:
		node.set(key, properties[key])
	add_child(node)
	return node

func _ready():
	var words := Translation.new()
	words.locale = TranslationServer.get_locale()
	words.add_message("KEY_PLAY", "Play")
	words.add_message("KEY_STORY", "[b]Once[/b] upon")
	TranslationServer.add_translation(words)
	add(Button.new(), "Play", {"text": "KEY_PLAY"})
	add(RichTextLabel.new(), "Story", {"bbcode_enabled": true, "text": "KEY_STORY"})
	add(Label.new(), "Padded", {"text": "  get\\nready ", "uppercase": true, "visible": false})
	add(LineEdit.new(), "Secret", {"text": "abc", "secret": true, "secret_character": "*"})
	add(SpinBox.new(), "Spin")
	for i in 3:
		add(load("res://boss.gd").new(), "Mob%d" % i).add_to_group("mobs")
	add(AcceptDialog.new(), "Dialog").show()
	position = Vector2(0.1, 2)
	rotation = 0.1

func _physics_process(_delta):
	blink = "physics" if armed else ""

func _process(_delta):
	if blink == "physics":
		scored.emit(1, self)
	blink = "process" if armed else ""

func score():
	scored.emit(7, $Play)
"""
FILES = {
    "main.gd": MAIN,
    "mob.gd": "class_name Mob\nextends Area2D",
    "boss.gd": 'extends "mob.gd"',
    "store.gd": "extends Node",
}


@pytest.fixture
def game(project):
    game = project(FILES, '[autoload]\nStore="*res://store.gd"\n')
    game.start()
    return game


def test_queries(game):
    def paths(**query):
        return [row["path"] for row in game.call("node_find", **query)["nodes"]]

    play = {"path": "Play", "name": "Play", "type": "Button", "text": "Play", "visible": True}
    (row,) = game.call("node_find", text=" Play ")["nodes"]
    assert (len(row.pop("box")), row) == (4, play)
    assert paths(text="KEY_PLAY") == paths(text="Pla") == paths(text="abc") == []
    assert paths(text="Once upon") == ["Story"]
    assert paths(text="GET READY") == paths(text="GET\nREADY") == ["Padded"]
    assert game.call("wait_for", name="Padded", has_text="GET READY")["value"] == "GET\nREADY"
    assert paths(text="***") == ["Secret"]
    assert paths(text="OK")[0].startswith("Dialog/")
    assert paths(type="LineEdit") == ["Secret"], "a SpinBox's own is internal"
    assert paths(name="Store") == ["/root/Store"]
    assert paths(name="Gmcp") == paths(path="/root/Gmcp") == paths(name="Mob*") == []
    mobs = ["Mob0", "Mob1", "Mob2"]
    assert paths(group="mobs") == paths(type="Mob") == paths(type="CollisionObject2D") == mobs
    assert paths(group="mobs", index=-1) == paths(group="mobs", name="Mob2") == ["Mob2"]
    assert paths(group="mobs", index=3) == paths(path="Play", group="mobs") == []
    page = game.call("node_find", group="mobs", offset=1, limit=1)
    assert (page["nodes"][0]["path"], page["total_nodes"], page["next_offset"]) == ("Mob1", 3, 2)

    for command, args, cause in [
        ("node_find", {"index": 0}, "query is empty"),
        ("node_click", {"name": ""}, "name is empty"),
        ("node_find", {"label": "Play"}, "label"),
        ("wait_for", {"type": "Buton", "count": 0}, 'near: "Button"'),
        ("wait_for", {"name": "Play", "equals": 1}, "needs a property"),
        ("wait_for", {"name": "Play", "count": 2, "one": True}, "count cannot"),
        ("wait_for", {"name": "Play", "visible": False, "has_text": "x"}, "no other condition"),
        ("wait_for", {"name": "Store", "visible": False}, "neither visible nor hidden"),
        ("wait_for", {"name": "Play", "watch": 1}, "watch cannot"),
    ]:
        error = game.refused(command, **args)
        assert (error["code"], cause in error["message"]) == ("INVALID_PARAMS", True), error


def test_conditions(game):
    def failure(**args):
        error = game.refused("wait_for", timeout_ms=0, **args)
        return f"{error['code']} {error['message']}"

    assert game.call("wait_for", group="mobs") == {"count": 3}
    assert game.call("wait_for", group="ghosts", count=0) == {"count": 0}
    assert game.call("wait_for", name="Nobody", visible=False) == {"count": 0}
    assert game.call("wait_for", name="Padded", visible=False)["path"] == "Padded"
    assert game.call("wait_for", name="Play", has_text="Play")["value"] == "Play"
    for name, value in [
        ("lives", 3.0),
        ("rotation", 0.1),
        ("position", [0.1, 2]),
        ("position:y", 2),
        ("modulate", "white"),
        ("bag", {"coins": [1.0, 2], "at": [1, 2]}),
        ("anything", None),
    ]:
        assert game.call("wait_for", path=".", property=name, equals=value)["count"] == 1

    for value in (3.5, "3", True, None):
        assert "last seen: 3 on ." in failure(path=".", property="lives", equals=value)
    assert failure(path=".", property="anything", equals=0).startswith("WAIT_TIMEOUT")
    assert 'no property "lifes"' in failure(path=".", property="lifes", equals=None)
    assert failure(group="mobs", one=True).startswith("AMBIGUOUS_NODE")
    assert "3 matches: Mob0, Mob1, Mob2" in failure(group="mobs", count=2)
    assert "hidden" in failure(name="Padded", visible=True)
    assert 'last seen: "Play" on Play' in failure(name="Play", has_text="Pla")
    assert 'near: "Play"' in failure(text="play")
    assert 'near: "mobs"' in failure(group="mob")

    # Each of these values is gone again by the next step of the other kind.
    game.call("node_set", path=".", property="armed", value=True)
    assert game.call("wait_for", path=".", property="blink", equals="physics")["count"] == 1
    assert game.call("wait_for", path=".", property="blink", equals="process")["count"] == 1
    assert game.call("wait_for", path=".", signal="scored")["args"][0] == 1
    assert game.call("get_errors")["errors"] == []


def test_watches(game):
    watch = game.call("signal_watch", path=".", signal="scored")["watch"]
    assert "no emission" in game.refused("wait_for", watch=watch, timeout_ms=30)["message"]
    game.call("node_call", path=".", method="score")
    by = {"$type": "Node", "class": "Button", "path": "Play"}
    assert game.call("wait_for", watch=watch, timeout_ms=0)["args"] == [7, by]

    assert game.refused("signal_watch", path=".", signal="scord")["code"] == "NOT_FOUND"
    assert game.refused("signal_watch", group="mobs", signal="ready")["code"] == "AMBIGUOUS_NODE"
    game.call("reset_game")
    assert game.refused("wait_for", watch=watch)["code"] == "NOT_FOUND"
