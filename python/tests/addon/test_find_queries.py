"""The keys of a query beyond names and texts, and the commands that take one in place of a path."""

import pytest
from test_find_clicks import BASE
from wire import Wire

MAIN = """extends "base.gd"
var stage := 0
func _ready():
	for title in ["Music", "Sound"]:
		var row = add(self, load("res://row.gd").new(), title, {"key": title.to_lower()})
		row.position.y = 50 * get_child_count()
		add(row, Label.new(), "Level", {"text": title + "  level: 10"})
		add(row, CheckBox.new(), "On", {"tooltip_text": "Mute " + title})
	var bar = add(self, PanelContainer.new(), "Faded", {"modulate": Color.TRANSPARENT})
	add(bar, Label.new(), "Error", {"text": "Error"})
	var frame = add(self, Panel.new(), "Frame", {"self_modulate": Color.TRANSPARENT})
	add(frame, Label.new(), "Framed", {"text": "framed"})
	add(self, Label.new(), "Clear", {"text": "clear", "self_modulate": Color.TRANSPARENT})
	var group = add(self, CanvasGroup.new(), "Group", {"self_modulate": Color.TRANSPARENT})
	add(group, Label.new(), "Grouped", {"text": "grouped"})
	var hollow = add(self, Label.new(), "Hollow", {"text": "hollow"})
	hollow.add_theme_color_override("font_color", Color.TRANSPARENT)
	hollow.add_theme_constant_override("outline_size", 4)
	add(self, Label.new(), "Away", {"text": "away", "position": Vector2(-300, 0)})
	add(self, Label.new(), "Tiny", {"text": "tiny", "scale": Vector2.ZERO})
	add(add(self, Control.new(), "Clip", {"clip_contents": true}), Label.new(), "Cut").text = "cut"
	var far = add(self, Node2D.new(), "Level", {"position": Vector2(-5000, 0)})
	var picture := PlaceholderTexture2D.new()
	picture.size = Vector2(20, 10)
	add(far, Sprite2D.new(), "Hero", {"texture": picture, "position": Vector2(5400, 300)})
	add(far, Sprite2D.new(), "Lost", {"texture": picture})
	add(self, Camera3D.new(), "Eye")
	for place in [["Ahead", -5], ["Behind", 5]]:
		add(self, MeshInstance3D.new(), place[0], {"mesh": BoxMesh.new()}).position.z = place[1]
	cover(self, "Back", Vector2(700, 0), Vector2(200, 100))
	add(button(self, "Front", Vector2(700, 0)), Label.new(), "Caption", {"text": "caption"})

func later(method):
	get_tree().create_timer(0.2).timeout.connect(Callable(self, method))
func add_first():
	move_child(add(self, load("res://row.gd").new(), "New", {"key": "new"}), 0)
func rename():
	$Back.name = "Renamed"
func give_script():
	add(self, HBoxContainer.new(), "Plain")
	later("set_row_script")
func set_row_script():
	$Plain.set_script(load("res://row.gd"))
func drop_rows():
	$Music.free()
	remove_child($Sound)
"""
BOX = "HBoxContainer"
ROW = 'extends HBoxContainer\nvar key := ""\nvar spare = null'


def start(project, row):
    case = project({"base.gd": BASE, "main.gd": MAIN, "row.gd": row})
    return Wire(case.start("--clock", "stepped")).hold(1)


@pytest.fixture
def game(project):
    return start(project, ROW)


def paths(game, **query):
    return [row["path"] for row in game.call("node_find", **query)["nodes"]]


def failure(game, command, **args):
    reply = game.attempt(command, **args)
    return f"{reply['code']} {reply['error']}"


def test_filters(game):
    levels = ["Music/Level", "Sound/Level"]
    assert paths(game, contains="level: 1") == paths(game, matches=r"\d+$") == levels
    assert paths(game, contains="c level") == levels[:1]
    assert paths(game, contains="LEVEL") == paths(game, matches="^level") == []
    assert paths(game, tooltip="Mute Sound") == ["Sound/On"]
    assert paths(game, type=BOX, where={"key": "sound", "position:y": 100}) == ["Sound"]
    assert paths(game, where={"spare": None}) == ["Music", "Sound"]
    assert paths(game, type="CheckBox", within={"type": BOX, "index": 1}) == ["Sound/On"]
    assert paths(game, type=BOX, within={"type": BOX}) == []
    assert paths(game, path="On", within={"type": BOX}) == ["Music/On", "Sound/On"]
    assert paths(game, path="Sound/On", within={"type": BOX}) == ["Sound/On"]
    assert paths(game, path="../Music", within={"name": "Sound"}) == []
    assert paths(game, name="On", within={"name": "Music", "within": {"path": "."}}) == ["Music/On"]
    assert paths(game, at=[705, 5]) == ["Front"]
    assert paths(game, at=[705, 5], type="ColorRect") == paths(game, at=[890, 90]) == ["Back"]
    assert paths(game, at=[400, 300]) == ["Level/Hero"]
    assert paths(game, at=[576, 324]) == ["Ahead"]
    assert paths(game, at=[1100, 600]) == []

    row = game.call("node_find", name="Hero", properties=["centered", "position:y"])["nodes"][0]
    assert row["box"] == [390, 295, 20, 10]
    assert row["properties"] == {"centered": True, "position:y": 300}
    for args, cause in [
        ({"name": "Hero", "properties": ["key"]}, "NOT_FOUND Level/Hero"),
        ({"matches": "("}, "no regular expression"),
        ({"at": [1]}, "at must be"),
        ({"path": "Music:key"}, "not a valid path of a node"),
        ({"name": "On", "within": {"path": "Music:key"}}, "not a valid path of a node"),
        ({"where": {}}, "where is empty"),
        ({"where": {"a::b": 1}}, "not a valid path"),
        ({"name": "On", "within": {"label": "x"}}, 'within has no "label"'),
        ({"name": "On", "within": {"type": "Buton"}}, 'near: "Button"'),
        ({"name": "On", "within": {"ref": "e1"}}, "NOT_FOUND"),
    ]:
        assert cause in failure(game, "node_find", **args)
    assert game.call("get_errors")["errors"] == []


def test_visible_is_what_a_player_sees(game):
    seen = ["Frame", "Framed", "Hero", "Ahead", "Front", "Hollow"]
    unseen = ["Faded", "Error", "Clear", "Away", "Tiny", "Cut", "Lost", "Behind", "Grouped"]
    for name in seen + unseen:
        assert paths(game, name=name, visible=name in seen), name
        assert not paths(game, name=name, visible=name in unseen), name
    assert paths(game, path="Level", visible=True), "its origin is far away, but not its child"
    said = failure(game, "node_click", text="Punch", timeout_ms=0)
    assert '"framed"' in said
    assert "Error" not in said
    assert "transparent" in failure(game, "node_click", text="Error", timeout_ms=0)


def test_a_value_of_another_type_meets_no_negation(game):
    wait = {"path": "Music", "negate": True, "timeout_ms": 0}
    for name, value in [("z_index", "0"), ("visible", "true"), ("position", [0, 50, 0])]:
        assert "of another type" in failure(game, "wait_for", **wait, property=name, equals=value)
    for name, value in [("z_index", 0.5), ("z_index", None), ("spare", 1), ("position", [1, 1])]:
        game.call("wait_for", **wait, property=name, equals=value)


def test_a_wait_follows_the_changes_of_the_tree(project):
    game = start(project, "class_name Row\n" + ROW)
    game.run("later", "add_first")
    game.call("wait_for", type="Row", index=0, property="key", equals="new")
    game.run("later", "rename")
    game.call("wait_for", name="Renamed")
    game.run("give_script")
    game.call("wait_for", type="Row", count=4)
    game.run("later", "drop_rows")
    game.call("wait_for", contains="level", count=0)


def test_get_set_and_call_wait_for_one_match(game):
    game.run("later", "add_first")
    new = {"type": BOX, "where": {"key": "new"}}
    assert failure(game, "node_get", path="New").startswith("NOT_FOUND")
    assert failure(game, "node_get", **new, timeout_ms=0).startswith("WAIT_TIMEOUT")
    reader = Wire(game.entry)
    assert "waited 0 ms" in failure(reader, "node_get", **new), "it may not move another's game"
    assert game.call("node_get", path="New", property="key", timeout_ms=900) == {"value": "new"}
    assert game.call("node_set", **new, property="spare", value=3) == {"value": 3}
    assert game.call("node_call", **new, method="get", args=["spare"]) == {"value": 3}
    assert game.call("node_get", **new)["properties"]["key"] == "new"
    for command, args in [
        ("node_get", {}),
        ("node_set", {"property": "spare", "value": 1}),
        ("node_call", {"method": "hide"}),
    ]:
        assert "AMBIGUOUS_NODE" in failure(game, command, type=BOX, timeout_ms=50, **args)
        assert "query is empty" in failure(game, command, **args)
