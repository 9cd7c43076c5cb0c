"""Chained locators, patterns, negation, polling, `act` and snapshots, from a real pytest."""

from pathlib import Path

MAIN = """extends Node2D
var height := 0
var dropped := false
func _physics_process(_delta): height += 1
func _ready():
	var rows := VBoxContainer.new()
	rows.name = "Rows"
	add_child(rows)
	for key in ["volume", "Zoë"]:
		var row := HBoxContainer.new()
		row.set_meta("key", key)
		var label := Label.new()
		label.text = key + ": 10"
		row.add_child(label)
		row.add_child(CheckBox.new())
		rows.add_child(row)
	var error := Label.new()
	error.name = "Error"
	error.text = "Oops"
	error.modulate.a = 0
	add_child(error)
	for title in ["Card", "Bin"]:
		var rect := Card.new()
		rect.name = title
		rect.position = Vector2(200, 10 if title == "Card" else 100)
		rect.size = Vector2(40, 30)
		add_child(rect)
class Card extends ColorRect:
	func _get_drag_data(_at): return 1
	func _can_drop_data(_at, _data): return true
	func _drop_data(_at, _data): get_parent().dropped = name == "Bin"
func plus(more): return height + more
"""
SUITE = r"""
import re, pytest
from gmcp import expect

def test_chains_and_patterns(game):
    row = game.find(type="HBoxContainer", where={"metadata/key": "volume"})
    row.find(type="CheckBox").click()
    boxes = game.find(type="CheckBox")
    assert [it.get("button_pressed") for it in boxes.all()] == [True, False]
    assert boxes.filter(where={"button_pressed": False}).count() == 1
    assert repr(boxes.first.find(name="A")) == "find(type='CheckBox').nth(0).find(name='A')"
    label = game.find(text=re.compile(r"^zO\w: \d+$", re.I))
    expect(label).to_contain_text("10")
    expect(label).to_have_text(re.compile("ë"))
    expect(label).not_to_have_text("Zoë")
    expect(label).to_have("text", re.compile("10$"))
    expect(game.find(type="Label", visible=False)).to_have_text("Oops")
    expect(game.find(name="Error")).not_to_be_visible()
    for false in [
        lambda: expect(game.find(name="Error")).to_be_visible(timeout=0),
        lambda: expect(label).not_to_contain_text("10", timeout=0),
        lambda: expect(label).not_to_exist(timeout=0),
        lambda: expect(boxes).not_to_be_visible(timeout=0),
        lambda: expect(game.find(name="Eror")).not_to_have_text("x", timeout=0),
        lambda: expect(label).not_to_have("txet", "x", timeout=0),
    ]:
        with pytest.raises(AssertionError):
            false()
    for misuse in [
        lambda: game.find(txet="x"),
        lambda: game.find(name=re.compile("x")),
        lambda: boxes.filter(type="Label"),
        lambda: row.find(),
        lambda: expect(row).to_have("key", re.compile("a"), contains=re.compile("b")),
        lambda: expect(label).to_have("text"),
        lambda: expect(label).to_have("text", over=1),
        lambda: expect.poll(3),
    ]:
        with pytest.raises(TypeError):
            misuse()

def test_gestures(game):
    card = game.find(name="Card")
    assert card.box() == (200, 10, 40, 30)
    box = game.find(type="CheckBox").last
    box.hover()
    expect(box).to_return("is_hovered", True)
    card.drag_to(game.find(name="Bin"))
    expect(game.find(".")).to_have("dropped", True)

def test_time(game):
    main = game.find(".")
    expect(main).to_have("height", above=20)
    expect(main).to_return("plus", args=[5], above=40)
    expect(main).not_to_have("height", below=50)
    height = expect.poll(lambda: main.get("height"), game)
    height.to_be_above(100)
    with pytest.raises(AssertionError, match=r"to_be_below\(5\).*last seen: 1\d\d"):
        height.to_be_below(5, timeout=0.2)
    box = game.find(type="CheckBox").first
    ticked = game.find(where={"button_pressed": True}, visible=True)
    acted = game.act([{"click": box}], until=ticked, report=[box], snapshot=True)
    assert acted["report"][0]["nodes"][0]["path"] == acted["until"]["path"]
    assert acted["snapshot"] == game.snapshot()

def test_fails(game):
    game.find(text="volume: 10").set("text", "volume: 11")
    raise AssertionError
"""
SCREEN = """
from gmcp import expect

def test_screen(game):
    expect(game).to_match_snapshot("rows", path="Rows", timeout=0.1)
"""


def test_the_names_forward_and_a_failure_shows_the_screen(run_suite):
    result = run_suite({"main.gd": MAIN}, SUITE)("--gmcp-clock=stepped")
    result.assert_outcomes(passed=3, failed=1)
    result.stdout.fnmatch_lines(["*- gmcp: default-1 (*) snapshot -*", '- text "volume: 11" *'])


def test_a_snapshot_is_compared_with_its_baseline(run_suite):
    run = run_suite({"main.gd": MAIN}, SCREEN)
    run().stdout.fnmatch_lines(["*has no baseline yet", "*--gmcp-update-snapshots*"])
    run("--gmcp-update-snapshots").assert_outcomes(passed=1)
    file = Path("__snapshots__/test_game/rows.txt")
    assert file.read_text("utf-8").startswith('- text "volume: 10"\n')
    run().assert_outcomes(passed=1)
    file.write_text(file.read_text("utf-8").replace("volume", "music"), "utf-8")
    result = run()
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(['E*-- text "music: 10"', 'E*+- text "volume: 10"'])
