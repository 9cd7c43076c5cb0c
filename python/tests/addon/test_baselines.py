"""Screenshots against their baselines, from a game that really draws."""

import re
from pathlib import Path

import pytest
from PIL import Image

MAIN = """extends Node2D

func _ready() -> void:
	var square := ColorRect.new()
	square.name = "Square"
	square.color = Color.BLACK
	square.size = Vector2(10, 10)
	add_child(square)
"""
WINDOW = "[display]\nwindow/size/viewport_width=100\nwindow/size/viewport_height=100\n"
FIRST = """
from gmcp import expect

def test_title(game):
    expect(game).to_match_screenshot("title")
"""
LATER = """
import pathlib, pytest, sys
from PIL import Image

def test_changed(game):
    game.find(name="Square").set("color", "#000003")
    expect(game).to_match_screenshot("title", tolerance=0.01)
    expect(game).to_match_screenshot("title", threshold=3)
    with pytest.raises(AssertionError):
        expect(game).to_match_screenshot("title", threshold=2)
    expect(game).to_match_screenshot("title.png", tolerance=0.009)

def test_one_node_and_masks(game):
    square = game.find(name="Square")
    for mask, color in [([], (0, 0, 0)), ([square], (255, 0, 255))]:
        Image.new("RGB", (10, 10), color).save("__screenshots__/test_game/square.png")
        expect(square).to_match_screenshot("square", mask=mask, steady=True)
    assert square.screenshot() != game.screenshot()

def test_missing(game):
    expect(game).to_match_screenshot("other")

def test_unusable(game, monkeypatch):
    folder = pathlib.Path("__screenshots__/test_game")
    Image.new("RGB", (5, 6)).save(folder / "small.png")
    with pytest.raises(AssertionError, match="is 100x100, and its baseline 5x6"):
        expect(game).to_match_screenshot("small", tolerance=0.99)
    (folder / "pointer.png").write_text("version https://git-lfs")
    with pytest.raises(AssertionError, match="cannot be read as a picture"):
        expect(game).to_match_screenshot("pointer")
    for name, tolerance in [("../title", 0), ("title", 5), ("title", float("nan"))]:
        with pytest.raises(ValueError):
            expect(game).to_match_screenshot(name, tolerance)
    monkeypatch.setitem(sys.modules, "PIL.Image", None)
    with pytest.raises(Exception, match="pip install pillow"):
        expect(game).to_match_screenshot("title")
"""


@pytest.mark.linux("a virtual display")
def test_a_baseline_is_written_only_on_request_and_then_guards_the_picture(run_suite):
    run = run_suite({"main.gd": MAIN}, FIRST, settings=WINDOW, profile=None)
    result = run("--gmcp-display=virtual", "--gmcp-update-screenshots", "-n1")
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines(["gmcp: wrote the baseline */__screenshots__/test_game/title.png"])
    assert Path("__screenshots__/.gdignore").exists()

    Path("test_game.py").write_text(FIRST + LATER)
    result = run("--gmcp-display=virtual")
    result.assert_outcomes(passed=3, failed=2)
    result.stdout.fnmatch_lines(
        [
            '>*expect(game).to_match_screenshot("title.png", tolerance=0.009)',
            '*AssertionError: the screenshot "title" differs in 100 of 10000 pixels*',
            '*AssertionError: the screenshot "other" has no baseline yet',
            "*--gmcp-update-screenshots*",
        ]
    )
    assert not Path("__screenshots__/test_game/other.png").exists()
    with Image.open(re.search(r"diff: +(.*test_changed.*)", result.stdout.str())[1]) as diff:
        red = (255, 0, 0)
        assert diff.getpixel((9, 9)) == red != diff.getpixel((10, 10))
