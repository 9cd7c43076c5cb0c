"""Links, the parts of controls, touches, hovering, dragging, and the system's own windows."""

import itertools
import re
from functools import partial

import pytest
from test_find_clicks import BASE
from test_screenshot import picture_of
from wire import Wire

LINKS = """extends "base.gd"
func _ready():
	var box = add(self, VBoxContainer.new(), "Box", {"size": Vector2(300, 0)})
	for text in [
		"[url=door]Open the door[/url]",
		"The key? Ask about the [url=key][b]key[/b][/url] or [url=bye]leave[/url].",
		"[center]Some words, and then [url=wrap]a link that goes on to the next line[/url][/center]",
		"[ul]first\\n[url=item]second[/url][/ul]",
		"[url=left]west[/url][url=right]east[/url]",
		"line\\n".repeat(20) + "[url=end]The end[/url]",
		"",
	]:
		var label = add(box, RichTextLabel.new(), "Text%d" % box.get_child_count())
		label.bbcode_enabled = true
		label.text = text
		label.custom_minimum_size.y = 75
		label.meta_clicked.connect(heard.append)
	box.get_child(-1).append_text("You find [url=coin]a gold coin[/url] here.")
"""
PARTS = """extends "base.gd"
func _ready():
	var box = add(self, VBoxContainer.new(), "Box", {"size": Vector2(300, 0)})
	var tabs = add(box, TabBar.new(), "Tabs", {"tab_close_display_policy": 2})
	tabs.add_tab("One")
	tabs.add_tab("Two")
	tabs.tab_close_pressed.connect(heard.append)
	var tree = add(box, Tree.new(), "Tree", {"column_titles_visible": true})
	tree.custom_minimum_size.y = 200
	tree.set_column_title(0, "Files")
	var row = null
	for title in ["Root", "Folder", "Leaf"]:
		row = tree.create_item(row)
		row.set_text(0, title)
	var picture := PlaceholderTexture2D.new()
	picture.size = Vector2(20, 20)
	row.add_button(0, picture, 7, false, "Erase")
	tree.button_clicked.connect(func(_row, _column, id, _button): heard.append(id))
	tree.column_title_clicked.connect(func(_column, _button): heard.append("title"))
	tree.item_collapsed.connect(func(it): heard.append(it.get_text(0)))
	add(box, HSlider.new(), "Slider")
	var split = add(box, HSplitContainer.new(), "Split", {"custom_minimum_size": Vector2(0, 40)})
	add(split, Control.new(), "Left")
	add(split, Control.new(), "Right")
	var pad = add(self, TouchScreenButton.new(), "Pad", {"texture_normal": picture})
	pad.position = Vector2(400, 0)
	pad.pressed.connect(heard.append.bind("Pad"))
	button(self, "Tap", Vector2(400, 50))
	button(self, "Off", Vector2(400, 100), {"disabled": true})
	$Off.mouse_entered.connect(heard.append.bind("over"))
	add(self, Label.new(), "Idle", {"text": "idle", "position": Vector2(400, 150)})
	add(self, Sprite2D.new(), "Rock", {"texture": picture, "position": Vector2(410, 200)})
	var area = add(self, Area2D.new(), "Area", {"position": Vector2(410, 250)})
	add(area, CollisionShape2D.new(), "Shape", {"shape": CircleShape2D.new()})
	add(area, Sprite2D.new(), "Look", {"texture": picture})
	listen(area)
	for title in ["Card", "Slot", "Wall"]:
		var made = cover(self, title, Vector2(500, 20 * get_child_count()), Vector2(50, 15))
		if title != "Wall":
			made.set_script(load("res://slot.gd"))
	button(self, "Spot", Vector2(600, 0), {"text": "", "modulate": Color.TRANSPARENT})
	add(box, SpinBox.new(), "Spin")
	var scroller = add(box, ScrollContainer.new(), "Scroller")
	scroller.custom_minimum_size.y = 100
	add(scroller, Control.new(), "Long", {"custom_minimum_size": Vector2(10, 1000)})
	var window = add(self, Window.new(), "Tools", {"title": "Tools", "position": Vector2i(700, 90)})
	window.close_requested.connect(window.hide)
"""
SLOT = """extends ColorRect
func _get_drag_data(_at): return str(name)
func _can_drop_data(_at, _data): return true
func _drop_data(_at, data): get_parent().heard.append(data + " on " + name)
"""
FORWARDED = """extends "base.gd"
func _ready():
	var window = add(self, Window.new(), "Tools", {"position": Vector2i(400, 100)})
	window.size = Vector2i(300, 100)
	var frame = add(self, SubViewportContainer.new(), "Frame", {"position": Vector2(0, 300)})
	frame.size = Vector2(300, 100)
	var view = add(frame, SubViewport.new(), "View", {"size": Vector2i(300, 100)})
	for parent in [self, window, view]:
		var card = cover(parent, "Card", Vector2(0, 0), Vector2(50, 50))
		card.set_drag_forwarding(func(_at): return "card", Callable(), Callable())
		var slot = cover(parent, "Slot", Vector2(100, 0), Vector2(50, 50))
		slot.set_drag_forwarding(Callable(), func(_at, _it): return true, _dropped)
		cover(parent, "Wall", Vector2(200, 0), Vector2(50, 50))
func _dropped(_at, data):
	heard.append(data)
"""
TWINS = """extends "base.gd"
func _ready():
	var bag = add(self, ItemList.new(), "Bag", {"size": Vector2(100, 200)})
	for title in ["Map", "Sword", "Potion", "Potion"]:
		bag.add_item(title)
"""
NATIVE = """extends "base.gd"
func _ready():
	var ask = add(self, ConfirmationDialog.new(), "Ask", {"ok_button_text": "Yes"})
	ask.confirmed.connect(heard.append.bind("Yes"))
	add(ask, LineEdit.new(), "Why")
	button(self, "Erase", Vector2(50, 50)).pressed.connect(ask.popup_centered)
	var mode = add(self, OptionButton.new(), "Mode", {"position": Vector2(50, 150)})
	mode.add_item("Easy")
	mode.add_item("Hard")
"""
PALETTE = """extends "base.gd"
func _ready():
	button(self, "Under", Vector2.ZERO).size = Vector2(300, 200)
	var place = {"position": get_window().position + Vector2i(100, 60), "size": Vector2i(80, 40)}
	var red = button(add(self, Window.new(), "Palette", place), "Red", Vector2.ZERO)
	red.size = place.size
	add(red, ColorRect.new(), "Paint", {"color": Color.RED, "size": red.size, "mouse_filter": 2})
func move_palette_out():
	$Palette.position.x = get_window().position.x - 40
"""


def start(project, main, settings="", window=False):
    case = project({"base.gd": BASE, "main.gd": main, "slot.gd": SLOT}, settings)
    game = Wire(case.start("--clock", "stepped", window=window)).hold(1)
    game.call("step", frames=2)
    return game


def failure(game, command, **args):
    reply = game.attempt(command, timeout_ms=50, **args)
    return f"{reply['code']} {reply['error']}"


def test_links(project):
    game = start(project, LINKS)
    wrapped = "a link that goes on to the next line"
    texts = ["Open the door", "key", "leave", wrapped, "second", "west", "east", "a gold coin"]
    metas = ["door", "key", "bye", "wrap", "item", "left", "right", "coin"]
    listed = re.findall(r'- link "(.*)" \[ref=(\w+)', game.call("snapshot")["text"])
    assert [text for text, _ in listed] == texts
    for text, ref in listed:
        game.call("node_click", text=text)
        game.call("node_click", ref=ref)
    game.call("node_click", text="The end")
    game.call("node_click", contains="gold")
    game.call("node_click", name="Text0")
    assert game.get("heard") == [it for it in metas for _ in "12"] + ["end", "coin", "door"]
    assert "nothing received" in failure(game, "node_click", name="Text4")
    assert game.call("get_errors")["errors"] == []


@pytest.mark.parametrize("touch", [False, True])
def test_parts_and_drags(project, touch):
    game = start(project, PARTS)
    # Godot closes a tab only for a mouse, which has hovered first.
    game.call("node_click", tooltip="Close Two")
    for query in [
        {"tooltip": "Erase"},
        {"text": "Files"},
        {"tooltip": "Collapse Folder"},
        {"name": "Pad"},
        {"text": "Tap"},
        {"name": "Look"},
        {"name": "Spot"},
    ]:
        game.call("node_click", **query, touch=touch)
    game.call("node_drag", name="Card", to={"name": "Slot"}, touch=touch)
    heard = [1, 7, "title", "Folder", "Pad", "Tap", "Area", "Spot", "Card on Slot"]
    assert game.get("heard") == heard
    refused = failure(game, "node_drag", name="Card", to={"name": "Wall"}, touch=touch)
    assert "nothing there took the drop" in refused

    x, y, width, _ = game.call("node_find", name="Slider")["nodes"][0]["box"]
    game.call("node_click", at=[x + width / 4, y + 8], touch=touch)
    assert 20 < game.get("value", "Box/Slider") < 30
    game.call("node_drag", name="Slider", to=[x + width, y], touch=touch)
    assert game.get("value", "Box/Slider") == 100
    x, y, width, _ = game.call("node_find", name="Spin")["nodes"][0]["box"]
    game.call("node_click", at=[x + width - 6, y + 6], touch=touch)
    assert game.get("value", "Box/Spin") == 1
    x, y, width, _ = game.call("node_find", name="Scroller")["nodes"][0]["box"]
    game.call("node_drag", at=[x + width - 3, y + 4], to=[x + width - 3, y + 60], touch=touch)
    assert game.get("scroll_vertical", "Box/Scroller") > 400
    game.call("node_drag", name="Split", to=[100, 0], touch=touch)
    assert 80 < game.get("size:x", "Box/Split/Left") < 110
    game.call("node_drag", name="Tools", to=[900, 300], touch=touch)
    assert game.get("position:y", "Tools") > 300
    game.call("node_click", tooltip="Close Tools", touch=touch)
    assert not game.get("visible", "Tools")
    assert game.call("get_errors")["errors"] == []


def test_forwarded_drags(project):
    game = start(project, FORWARDED)
    for at, to in itertools.product(["", "Tools/", "Frame/View/"], repeat=2):
        game.call("node_drag", path=at + "Card", to={"path": to + "Slot"})
        refused = failure(game, "node_drag", path=at + "Card", to={"path": to + "Wall"})
        assert "nothing there took the drop" in refused
    drags = [{"drag": {"path": "Card", "to": to}} for to in [{"path": "Slot"}, {"label": "Slot"}]]
    assert 'inputs[1]: to has no "label"' in failure(game, "act", inputs=drags)
    assert game.get("heard") == ["card"] * 9


def test_a_ref_does_not_pass_to_an_entry_that_reads_alike(project):
    game = start(project, TWINS)
    first, _, potion, _ = re.findall(r"ref=(\w+)", game.call("snapshot")["text"])
    game.call("node_click", ref=potion)
    game.run("remove_item", 1, path="Bag")
    assert failure(game, "node_click", ref=potion).startswith("NOT_FOUND")
    game.call("node_click", ref=first)


def test_hovering_and_what_nothing_receives(project):
    game = start(project, PARTS)
    assert game.call("node_hover", text="Off") == {"path": "Off"}
    for name in ["Idle", "Rock", "Wall"]:
        assert "INPUT_MISSED" in failure(game, "node_click", name=name)
    assert game.call("node_click", at=[710, 80]) == {"path": "Tools"}
    assert "nothing received" in failure(game, "node_click", at=[710, 120])
    assert "nothing received" in failure(game, "node_click", name="Tap", button="right")
    for to, cause in [
        ({"name": "Nobody"}, "can be dropped on"),
        ({"label": "Slot"}, 'to has no "label"'),
        ({}, "query is empty"),
        ([1], "to must be"),
        (["a", 1], "to must be"),
        ([-1, 5], "outside"),
    ]:
        assert cause in failure(game, "node_drag", name="Tap", to=to)
    assert "no right button" in failure(game, "node_click", name="Tap", touch=True, button="right")
    assert game.get("heard") == ["over"]


@pytest.mark.parametrize(
    "listener",
    [
        "func _unhandled_input(event):\n\tif event.is_pressed(): heard = [1]",
        "func _process(_delta):\n\tif Input.is_mouse_button_pressed(1): heard = [1]",
    ],
    ids=["events", "polling"],
)
def test_a_click_on_a_sprite_goes_to_the_game_at_large(project, listener):
    game = start(project, PARTS + listener)
    game.call("node_click", name="Rock")
    assert game.get("heard") == [1]


def test_windows_of_the_system(project):
    settings = "[display]\nwindow/subwindows/embed_subwindows=false\n"
    game = start(project, NATIVE, settings, window=True)
    game.call("node_click", text="Erase")
    assert not game.run("is_embedded", path="Ask")
    assert "modal popup Ask" in failure(game, "node_click", name="Mode")
    game.call("node_fill", name="Why", value="Old")
    assert '  - button "Yes"' in game.call("snapshot")["text"]
    for text in ["Yes", "Easy", "Hard", "Erase", "Cancel"]:
        game.call("node_click", text=text)
    assert game.get("heard") == ["Erase", "Yes", "Erase"]
    assert game.get("selected", "Mode") == 1


@pytest.mark.parametrize("stretch", ["disabled", "canvas_items", "viewport"])
def test_a_window_of_the_system_is_where_the_picture_and_its_boxes_have_it(project, stretch):
    settings = f"""[display]
window/subwindows/embed_subwindows=false
window/size/viewport_width=300
window/size/viewport_height=200
window/size/window_width_override=600
window/size/window_height_override=400
window/stretch/mode="{stretch}"
"""
    game = start(project, PALETTE, settings, window=True)
    box = [50, 30, 40, 20] if stretch == "viewport" else [100, 60, 80, 40]
    x, y, width, height = box
    middle = [x + width // 2, y + height // 2]
    picture = partial(picture_of, game)

    assert game.call("node_find", name="Red")["nodes"][0]["box"] == box
    assert "[box={},{},{},{}]".format(*box) in game.call("snapshot")["text"]
    red = [(width * height, (255, 0, 0))]
    assert picture().crop((x, y, x + width, y + height)).getcolors() == red
    assert picture(name="Red").getcolors() == red
    assert picture(mask=[{"name": "Red"}]).getpixel(tuple(middle)) == (255, 0, 255)

    assert game.attempt("input", mouse_button="left", position=middle)["code"] == "NO_TARGET"
    game.call("node_click", at=middle)
    game.call("input", mouse_button="left", position=[5, 5])
    assert game.get("heard") == ["Red", "Under"]

    game.run("move_palette_out")
    game.call("step", frames=2)
    assert game.call("node_find", name="Red")["nodes"][0]["box"][0] == -width // 2
    assert picture(name="Red").getcolors() == red
