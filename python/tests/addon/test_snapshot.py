"""snapshot, and its refs."""

import re

import pytest
from test_find_clicks import BASE
from wire import Wire

MAIN = """extends "base.gd"
var hovers := 0
func _ready():
	var box = add(self, VBoxContainer.new(), "Box", {"size": Vector2(200, 0)})
	add(box, Label.new(), "Title", {"text": "Say \\"hi\\"\\nnow"})
	button(box, "Start").mouse_entered.connect(func(): hovers += 1)
	button(box, "Off", Vector2.ZERO, {"disabled": true})
	button(box, "Gear", Vector2.ZERO, {"text": "", "tooltip_text": "Settings"})
	add(button(box, "Card", Vector2.ZERO, {"text": ""}), Label.new(), "Cost", {"text": "3 gold"})
	add(box, CheckBox.new(), "Mute", {"button_pressed": true})
	add(box, LineEdit.new(), "Secret", {"text": "abc", "secret": true, "secret_character": "*"})
	add(box, HSlider.new(), "Slider", {"value": 30, "accessibility_name": "Volume"})
	add(box, ItemList.new(), "Bag", {"auto_height": true}).add_item("Sword")
	button(self, "Hidden", Vector2(300, 0), {"visible": false})
	button(self, "Faded", Vector2(300, 50), {"modulate": Color.TRANSPARENT})
	button(self, "Away", Vector2(-300, 0))
	button(self, "Under", Vector2(300, 100))
	add(self, Label.new(), "Buried", {"text": "buried", "position": Vector2(300, 150)})
	cover(self, "Veil", Vector2(290, 90), Vector2(200, 100))
	add(self, Label.new(), "Score", {"text": "Score 7", "position": Vector2(600, 0)})
	add(self, Control.new(), "Glass", {"position": Vector2(590, 0), "size": Vector2(200, 50)})
	var menu = add(self, VBoxContainer.new(), "Menu", {"position": Vector2(900, 0)})
	menu.gui_input.connect(func(event): if event.is_pressed(): heard.append("Menu"))
	menu.custom_minimum_size = Vector2(50, 50)
	add(menu, load("res://entry.gd").new(), "Entry", {"custom_minimum_size": Vector2(50, 20)})
	var picture := PlaceholderTexture2D.new()
	picture.size = Vector2(20, 20)
	for place in [["Hero", 400], ["Lost", 4000], ["Lurker", 700]]:
		var body = add(self, CharacterBody2D.new(), place[0], {"position": Vector2(place[1], 300)})
		add(body, Sprite2D.new(), "Look", {"texture": picture})
	cover(self, "Hedge", Vector2(680, 280), Vector2(40, 40))
	var coin = add(self, load("res://base.gd").new(), "Coin", {"position": Vector2(600, 300)})
	cover(coin, "Face", Vector2(-5, -5), Vector2(10, 10))
	var chest = add(self, Area2D.new(), "Chest", {"position": Vector2(500, 300)})
	add(chest, CollisionShape2D.new(), "Shape", {"shape": CircleShape2D.new()})
	listen(chest)
	add(self, Camera3D.new(), "Eye")
	add(self, MeshInstance3D.new(), "Cube", {"mesh": BoxMesh.new(), "position": Vector3(2, 0, -5)})
	add(self, AcceptDialog.new(), "Dialog", {"dialog_text": "Saved"})

func replace():
	$Box/Start.free()
	$Box.move_child(button($Box, "Start"), 1)
	$Box/Bag.set_item_text(0, "Shield")

func state():
	return [hovers, Engine.get_process_frames(), get_viewport().gui_get_hovered_control(), randi()]
"""
ENTRY = """extends Control
func _init(): mouse_filter = MOUSE_FILTER_PASS
func get_text(): return "About"
func _draw(): draw_string(get_theme_default_font(), Vector2(0, 16), get_text())
"""
JUMP = '[input]\njump={"deadzone":0.5,"events":[Object(InputEventKey,"physical_keycode":32)]}\n'
SCREEN = """- text "Say \\"hi\\" now"
- button "Start"
- button "Off" [disabled]
- button "Settings"
- button "3 gold"
- checkbox "Mute" [checked]
- textbox "Secret" [value="***"]
- slider "Volume" [value=30] [range=0..100]
- option "Sword"
- text "Score 7"
- clickable "Menu"
- clickable "About"
actors:
- clickable "Chest" [type=Area2D] [position=500,300]
- actor "Hero" [type=CharacterBody2D] [position=400,300]
- actor "Coin" [type=Node2D] [position=600,300]
- actor "Cube" [type=MeshInstance3D] [position=2,0,-5]
actions:
- jump: Space"""


@pytest.fixture
def start(project):
    def start(name="game", main=MAIN):
        case = project({"base.gd": BASE, "main.gd": main, "entry.gd": ENTRY}, JUMP, name)
        game = Wire(case.start("--clock", "stepped", "--seed", "1")).hold(1)
        game.call("step", frames=2)
        return game

    return start


def screen(game, **args):
    return game.call("snapshot", **args)["text"]


def plain(text):
    return re.sub(r" \[(ref|box)=[^\]]*\]", "", text)


def refs(game):
    return dict(re.findall(r'- \w+ "(.*?)" .*?ref=(e\d+)', screen(game)))


def test_it_lists_what_a_player_sees(start):
    game = start()
    assert plain(screen(game)) == SCREEN
    assert "[box=390,290,20,20]" in screen(game, path="Hero")
    assert plain(screen(game, path="Score")) == '- text "Score 7"'
    short = screen(game, limit=2)
    assert (short.count("- "), "(10 more" in short) == (2, True)
    assert game.attempt("snapshot", path="Nobody")["code"] == "NOT_FOUND"

    for name in ["Start", "Settings", "3 gold", "Sword", "Chest", "About"]:
        game.call("node_click", ref=refs(game)[name])
    assert game.get("heard") == ["Start", "Gear", "Card", "Chest", "Menu"]
    assert '"Sword" [selected]' in screen(game)
    game.run("popup_centered", path="Dialog")
    game.call("step")
    lines = plain(screen(game)).split("\nactors:")[0].splitlines()
    assert [it.replace(" [focused]", "") for it in lines] == [
        '- window "Alert!"',
        '  - button "Close Alert!"',
        '  - text "Saved"',
        '  - button "OK"',
    ]
    game.call("node_click", ref=refs(game)["OK"])
    assert not game.get("visible", "Dialog")
    assert game.call("get_errors")["errors"] == []


def test_looking_changes_nothing_and_two_runs_agree(start):
    looked, other = start("one"), start("two")
    first = screen(looked)
    assert screen(looked) == first
    assert looked.run("state") == other.run("state")
    assert screen(other) == first


def test_a_game_that_a_pool_has_reset_gives_the_refs_of_a_new_one(start):
    game = start()
    first = refs(game)
    game.hold(2, "reset").call("reset_game")
    game.hold(3).call("step", frames=2)
    assert refs(game) == first


def test_a_ref_never_names_another_node(start):
    game = start()
    before = refs(game)
    game.run("replace")
    game.call("step")
    after = refs(game)
    assert after["Off"] == before["Off"]
    assert after["Start"] != before["Start"]
    for name in ["Start", "Sword"]:
        for command in ["node_click", "node_find", "node_get", "wait_for"]:
            reply = game.attempt(command, ref=before[name])
            assert (reply["code"], "has gone" in reply["error"]) == ("NOT_FOUND", True)
    game.call("reload_scene")
    assert not set(refs(game).values()) & set(after.values())

    other = start("other", MAIN.replace('"Start"', '"Erase"'))
    assert "Erase" in refs(other)
    assert "has given no ref" in other.attempt("node_click", ref=before["Start"])["error"]


WORLD = """extends "base.gd"
func _ready():
	add(self, Camera3D.new(), "Eye")
	var picture := PlaceholderTexture2D.new()
	picture.size = Vector2(20, 20)
	for place in [["Hero", 0], ["Lost", 900]]:
		var body = add(self, CharacterBody3D.new(), place[0], {"position": Vector3(place[1], 0, -9)})
		add(body, MeshInstance3D.new(), "Look", {"mesh": BoxMesh.new()})
		cover(body, "Bar", Vector2.ZERO, Vector2(100, 20))
		add(body, Sprite2D.new(), "Heart", {"texture": picture, "position": Vector2(20, 600)})
	for at in 40:
		var tuft = MeshInstance3D.new()
		tuft.scene_file_path = "res://tuft.tscn"
		add(self, tuft, "Tuft%d" % at, {"mesh": BoxMesh.new(), "position": Vector3(3, 2, -9 - at)})
"""


def test_a_hud_is_no_part_of_the_body_that_holds_it_and_scenery_is_thinned(start):
    game = start(main=WORLD)
    hero, look, lost = (
        game.call("node_find", path=it)["nodes"][0] for it in ["Hero", "Hero/Look", "Lost"]
    )
    assert (hero["box"], lost["visible"]) == (look["box"], False)
    text = screen(game)
    assert re.search(r'"Hero".*\[box={},{},{},{}\]'.format(*look["box"]), text), text
    assert (text.count('"Tuft'), "(28 more" in text) == (12, True)
