"""Records of a Godot game: replaying them, filming them, and making tests of them."""

import json
import os
import re
import struct
import subprocess
from pathlib import Path

import pytest

MAIN = """extends Node2D
var rolls := []
var total := 0
var label := Label.new()
func _ready():
	var list := VBoxContainer.new()
	add_child(list)
	for text in ['Roll "it"', "Same", "Same"]:
		var button := Button.new()
		button.text = text
		button.pressed.connect(roll)
		list.add_child(button)
	list.add_child(LineEdit.new())
	label.name = "Status"
	label.text = "Ready"
	list.add_child(label)
func _physics_process(_delta):
	position.x += int(Input.is_action_pressed("ui_page_up"))
func roll():
	total += randi() % 1000
	label.text = "Rolled %d" % total
func fail_soon(): get_tree().create_timer(0.3).timeout.connect(func(): push_error("late"))
func trip(): get_node_or_null("Nobody").hide()
func saved(): return FileAccess.get_file_as_string("user://slot")
func save(): FileAccess.open("user://slot", FileAccess.WRITE).store_string("new")
"""
CROWDED = """extends Node
func _ready():
	for i in 150:
		var label := Label.new()
		label.name = str(i)
		label.text = str(i)
		label.position = Vector2(i % 15 * 70, i / 15 * 30)
		add_child(label)
"""
AWKWARD = '"""\'); import os  # {x} \\ é'


def play(case):
    """As an agent does, by refs."""
    refs = re.findall(r"ref=(\w+)", case.call("snapshot")["text"])
    case.call("node_click", ref=refs[0])
    case.call("step", frames=3)
    case.call("step", frames=4)
    case.call("node_fill", ref=refs[3], value=AWKWARD)
    case.refused("node_click", ref="e1")
    case.call("act", inputs=[{"click": {"ref": refs[2]}}], snapshot="changes")
    case.call("input", action="ui_page_up", frames=5)
    case.call("wait_for", name="Status", value_contains="Rolled")
    return case.get("total")


def replay(case, *words):
    done = case.attempt("replay", *words)
    return done.returncode, json.loads(done.stdout)


def test_a_play_by_refs_repeats_and_becomes_a_test_that_finds_a_bug(project, pytester, monkeypatch):
    case = project({"main.gd": MAIN, "pytest.ini": "[pytest]"})
    case.start("--clock", "stepped", "--seed", "7")
    total = play(case)
    [record] = case.gmcp("records")
    same = {"steps": 10, "difference": None, "notes": [], "videos": []}
    assert replay(case, "last") == (0, same)

    source = case.gmcp("replay", "last", "--as", "pytest")["test"]
    assert "ref=" not in source and "@Button" not in source
    for line in ["""game.find(text='Roll "it"').click()""", "game.step(7)", f'"total", {total})']:
        assert line in source
    # The game that was played is still running, and the test must not begin where that is.
    (case.root / "test_play.py").write_text(source)
    monkeypatch.chdir(case.root)
    pytester.runpytest_subprocess().assert_outcomes(passed=1)
    assert case.get("total") == total
    case.gmcp("stop")

    (case.root / "main.gd").write_text(MAIN.replace("total +=", "total ="))
    pytester.runpytest_subprocess().assert_outcomes(failed=1)
    status, replayed = replay(case, record["id"])
    assert (status, replayed["difference"]["step"]) == (1, 7)
    assert "the build is another" in replayed["notes"][0]


def test_a_saved_play_reads_as_much_of_the_screen_as_its_player_did(project, pytester, monkeypatch):
    case = project({"main.gd": CROWDED, "pytest.ini": "[pytest]"})
    case.start("--clock", "stepped")
    case.call("snapshot", limit=200)
    case.call("node_set", name="149", property="text", value="the last")
    case.call("snapshot", limit=200)
    source = case.gmcp("replay", "last", "--as", "pytest")["test"]
    assert """assert 'text "the last"' in""" in source
    (case.root / "test_play.py").write_text(source)
    monkeypatch.chdir(case.root)
    pytester.runpytest_subprocess().assert_outcomes(passed=1)


def test_a_difference_that_no_answer_shows_is_found_by_the_digest(project):
    case = project({"main.gd": MAIN})
    case.start("--clock", "stepped", "--seed", "7")
    case.call("step")
    case.call("input", action="ui_page_up", frames=5)
    (case.root / "main.gd").write_text(MAIN.replace("position.x +=", "position.x += 2 *"))
    difference = replay(case, "last")[1]["difference"]
    assert (difference["step"], "state" in difference["what"]) == (2, True)


def test_a_record_without_state_says_that_only_answers_are_compared(project):
    case = project({"main.gd": MAIN})
    case.start("--clock", "stepped", "--seed", "7")
    case.call("step")
    [record] = case.gmcp("records")
    [file] = Path(os.environ["GMCP_REGISTRY_DIR"]).glob(f"records/{record['id']}.jsonl")
    bare = case.root / "bare.jsonl"
    bare.write_text(file.read_text().replace('"trace":', '"unknown":'))
    status, replayed = replay(case, str(bare))
    assert (status, len(replayed["notes"])) == (0, 1)
    assert "only its answers are compared" in replayed["notes"][0]


@pytest.mark.parametrize("clock", ["real", "stepped"])
def test_a_failed_headless_test_becomes_a_video(run_suite, tmp_path, clock):
    tests = """def test_it(game):
        game.find(text="Same").nth(1).click()
        game.press("ui_page_up", 30)
        assert game.find("Status").count() == 2
    """
    result = run_suite({"main.gd": MAIN}, tests, profile=None)("--gmcp-clock", clock)
    [file] = re.findall(r"gmcp replay (\S+) --headed", result.stdout.str())[:1]
    video = tmp_path / "it.avi"
    words = ["gmcp", "replay", file, "--video", video]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    assert f"wrote {video}" in done.stdout, done.stderr
    assert ("the clock was real" in done.stdout) == (clock == "real")
    data = video.read_bytes()
    frames, *_, width, height = struct.unpack_from("<6I", data, data.index(b"avih") + 24)
    assert (frames > 90, width, height) == (True, 1152, 648)


def test_a_tests_record_has_its_start_its_saves_and_its_restart(run_suite, machine, tmp_path):
    tests = """import pytest
def start(game): game.find(text="Same").nth(0).click()

@pytest.mark.parametrize("round", range(2))
@pytest.mark.gmcp(clock="stepped", seed=3, start=start, saves="saves")
def test_it(game, round):
    assert game.find(".").get("total") > 0
    assert game.find(".").call("saved") == "old"
    game.find(".").call("save")
    game.restart()
    assert game.find(".").call("saved") == "new"
"""
    run_suite({"main.gd": MAIN, "saves/slot": "old"}, tests, profile=None)().assert_outcomes(2)
    (tmp_path / "game/saves/slot").unlink()
    rows = [it for it in machine.gmcp("records") if it["commands"] > 1]
    assert [(it["commands"], it["verdict"]) for it in rows] == [(5, "passed")] * 2
    for row in rows:
        assert machine.gmcp("replay", row["id"])["steps"] == 5


def test_a_real_clock_replays_with_its_pauses_but_not_its_pools_age(run_suite, machine):
    tests = """import time
def test_age(game): game.step(200)
def test_it(game):
    game.call("step", frames=5)
    game.call("pause", paused=False)
    game.find(".").call("fail_soon")
    while not game.errors(): time.sleep(0.1)
"""
    run_suite({"main.gd": MAIN}, tests)().assert_outcomes(passed=1, failed=1)
    replayed = machine.gmcp("replay", "last")
    assert "the game fails again" in replayed["notes"][-1]
    source = machine.gmcp("replay", "last", "--as", "pytest")["test"]
    assert "(game):\n    game.step(5)" in re.sub(r"step\([6-9]\)", "step(5)", source)


@pytest.mark.parametrize(
    "line", ['expect(game.find(name="Status")).to_have_text("Set")', 'game.find(".").call("trip")']
)
def test_a_failed_test_gives_a_test_that_fails_until_the_bug_is_fixed(
    run_suite, machine, tmp_path, line
):
    run = run_suite({"main.gd": MAIN}, f"from gmcp import expect\ndef test_it(game): {line}")
    run("--gmcp-clock=stepped").assert_outcomes(failed=1)
    source = machine.gmcp("replay", "last", "--as", "pytest")["test"]
    assert line in source
    (tmp_path / "game/test_game.py").write_text(source)
    run().assert_outcomes(failed=1)
    fixed = MAIN.replace('"Ready"', '"Set"').replace('get_node_or_null("Nobody")', "label")
    (tmp_path / "game/main.gd").write_text(fixed)
    run().assert_outcomes(passed=1)
    assert (
        subprocess.run(
            ["gmcp", "replay", re.findall(r"record_(\w+)", source)[0]], check=False
        ).returncode
        == 1
    )


def test_a_goal_that_an_act_has_reached_is_asserted_each_time_and_a_missed_one_is_not(project):
    case = project({"main.gd": MAIN})
    case.start("--clock", "stepped", "--seed", "7")
    for text in ["Ready", "Ready", "Won"]:
        case.call("act", frames=2, until={"name": "Status", "has_text": text})
    lines = case.gmcp("replay", "last", "--as", "pytest")["test"].splitlines()[-3:]
    act = 'game.act(frames=2, until={"name": "Status", "has_text": "%s"})'
    met = f'assert {act % "Ready"}["until"]'
    assert [it.strip() for it in lines] == [met, met, act % "Won"]

    case.call("node_set", name="Status", property="text", value="FPS: 15")
    assert "FPS: 15" in case.call("snapshot")["text"]
    source = case.gmcp("replay", "last", "--as", "pytest")["test"]
    assert "in screen" in source and source.count("FPS") == 1
