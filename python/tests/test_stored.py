"""A screenshot baseline that a release wrote is still found, and still guards its picture."""

import shutil
from pathlib import Path

import pytest

BASELINES = sorted((Path(__file__).parents[2] / "tests/stored").glob("*/__screenshots__"))
PROJECT = """config_version=5
[application]
run/main_scene="res://main.tscn"
[display]
window/size/viewport_width=100
window/size/viewport_height=100
[rendering]
renderer/rendering_method="gl_compatibility"
"""
SCENE = """[gd_scene format=3]
[node name="Square" type="ColorRect"]
offset_right = 10.0
offset_bottom = 10.0
color = Color(0, 0, 0, 1)
"""
TEST = """
import pytest
from gmcp import expect

def test_title(game):
    expect(game).to_match_screenshot("title")
    game.find(name="Square").set("color", "#ffffff")
    with pytest.raises(AssertionError, match="differs in 100 of 10000 pixels"):
        expect(game).to_match_screenshot("title")
"""


@pytest.mark.parametrize("folder", BASELINES, ids=lambda it: it.parent.name)
@pytest.mark.linux("a virtual display")
def test_a_stored_baseline_matches(folder, machine, pytester):
    shutil.copytree(folder, pytester.path / folder.name)
    for name, text in {"project.godot": PROJECT, "main.tscn": SCENE, "test_game.py": TEST}.items():
        (pytester.path / name).write_text(text)
    machine.gmcp("init", "godot")
    result = pytester.runpytest_subprocess("--gmcp-pool=1", "--gmcp-display=virtual")
    result.assert_outcomes(passed=1)
