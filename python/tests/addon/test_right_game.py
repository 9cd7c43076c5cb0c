"""A test gets its own checkout's build, fresh, with saves of its own, whatever its profile says."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

COMMAND = '[profiles.default]\ncommand = ["godot", "--headless", "--path", "."]\n'
SAVES = """extends Node2D
var age := 0.0
var loaded := FileAccess.get_file_as_string("user://save") if _has_save() else ""
var unsaved := ""
func _has_save(): return FileAccess.file_exists("user://save")
func _process(delta): age += delta
func save(text): FileAccess.open("user://save", FileAccess.WRITE).store_string(text)
func fail(): get_node("Missing")
func _notification(what):
	if what == NOTIFICATION_WM_CLOSE_REQUEST and unsaved: save(unsaved)
"""


@pytest.fixture
def real_save(project, tmp_path):
    data = Path.home() / "Library/Application Support" if sys.platform == "darwin" else None
    file = (data or tmp_path / "data") / "godot/app_userdata/case/save"
    file.parent.mkdir(parents=True)
    file.write_text("forty hours")
    return file


@pytest.fixture
def run_tests(project, pytester, monkeypatch):
    def run(tests, files):
        own = {"main.gd": SAVES, "pytest.ini": "[pytest]", "gmcp.toml": COMMAND}
        monkeypatch.chdir(project(own | files | {"test_it.py": f"import pytest\n{tests}"}).root)
        return pytester.runpytest_subprocess("--gmcp-pool=1")

    return run


def test_a_profile_with_only_a_command_takes_away_no_default(run_tests, real_save):
    tests = """
def test_one(game): game.find(".").call("save", "one")
def test_two(game): assert game.find(".").call("_has_save") is False
def test_three(game): game.find(".").call("fail")
"""
    run_tests(tests, {}).assert_outcomes(passed=2, failed=1)
    assert real_save.read_text() == "forty hours"


def test_each_default_has_a_deliberate_way_out(run_tests, real_save):
    tests = """
def test_one(game): game.find(".").call("save", "one"); game.find(".").set("unsaved", "kept")
def test_two(game): assert game.find(".").get("unsaved") == "kept"; game.find(".").call("fail")
"""
    keys = 'private_data = false\nreset = "none"\nerrors = "warn"'
    run_tests(tests, {"gmcp.toml": COMMAND + keys}).assert_outcomes(passed=2)
    assert real_save.read_text() == "one"


def test_a_test_restarts_its_game_and_can_bring_saves(run_tests):
    tests = """
@pytest.mark.gmcp(saves="boss")
def test_kept(game):
    main, first = game.find("."), game.pid
    assert main.get("loaded") == "level 9"
    main.set("unsaved", "saved on close")
    game.restart()
    assert (main.get("loaded"), game.pid != first) == ("saved on close", True)
def test_fresh(game): assert game.find(".").get("loaded") == ""
def test_error_before(game): game.find(".").call("fail"); game.restart()
def test_error_after(game): game.restart(); game.find(".").call("fail")
"""
    result = run_tests(tests, {"boss/save": "level 9"})
    result.assert_outcomes(passed=2, failed=2)
    result.stdout.fnmatch_lines(["FAILED*test_error_before*", "FAILED*test_error_after*"])


def test_a_tests_game_speaks_english_on_any_desktop(run_tests, monkeypatch):
    monkeypatch.setenv("LANG", "de_DE.UTF-8")
    main = "extends Node\nvar both := [OS.get_locale_language(), TranslationServer.get_locale()]"
    tests = 'def test_it(game): assert game.find(".").get("both") == ["en", "en"]'
    run_tests(tests, {"main.gd": main}).assert_outcomes(passed=1)


def test_a_pools_game_stands_still_until_it_is_granted(project, machine):
    game = project({"main.gd": SAVES})
    [row] = game.gmcp("run", "--detach")
    machine.wait_until(lambda: time_since(row) > 2)
    lease = game.gmcp("lease", "acquire", "--ttl=5m")["lease"]
    granted = time_since(row)
    # No command has been sent to it, as to the server in a test of a client.
    machine.wait_until(lambda: time_since(row) > granted + 1)
    age = game.call("node_get", f"--lease={lease}", path=".", property="age")["value"]
    assert 0.3 < age < time_since(row) - 1.5


def time_since(row):
    return time.time() - row["started_at"]


@pytest.mark.parametrize("wrapped", [False, pytest.param(True, marks=pytest.mark.unix("sh"))])
def test_any_launch_has_saves_of_its_own_and_knows_its_sources(project, real_save, wrapped):
    game = project({"main.gd": SAVES, "play.sh": 'exec "$GODOT_PATH" --headless\n'})
    game.gmcp("run", "--detach", "--", *(["sh", "play.sh"] if wrapped else ["godot", "--headless"]))
    game.call("node_call", path=".", method="save", args=["mine"])
    assert real_save.read_text() == "forty hours"
    (game.root / "main.gd").write_text(SAVES + "var more := 1\n")
    assert "main.gd has changed" in game.attempt("call", "reload_scene").stderr
    game.gmcp("restart")
    assert (game.get("loaded"), game.get("more")) == ("mine", 1)


def test_a_game_that_was_started_by_hand_is_no_tests_once_it_is_stale(project, machine):
    game = project()
    with subprocess.Popen([os.environ["GODOT_PATH"], "--headless"], cwd=game.root) as process:
        try:
            machine.wait_until(lambda: game.gmcp("ls"))
            game.gmcp("exec", "--", "echo", "1")
            (game.root / "main.gd").write_text("extends Node2D\n")
            assert "main.gd has changed" in game.attempt("exec", "--", "true").stdout
        finally:
            process.kill()


def test_saves_and_pictures_in_the_project_replace_and_import_nothing(project):
    main = """class_name Imported extends Node2D
const LEVEL := "res://data/level.json"
const SAVE := "res://data/progress.json"
var level := FileAccess.get_file_as_string(LEVEL)
func _ready(): FileAccess.open(SAVE, FileAccess.WRITE).store_var(randi())
"""
    files = {"main.gd": main, "data/level.json": "1", "gmcp.toml": COMMAND + 'reset = "reset_game"'}
    game = project(files)
    [row] = game.gmcp("run", "--detach")
    read = ("exec", "--", "gmcp", "call", "node_get", '{"path": ".", "property": "level"}')
    imports = game.attempt("logs").stdout.count("importing")
    (game.root / "shot.png").write_bytes(b"a picture")
    assert [game.gmcp(*read)["value"] for _ in range(2)] == ["1", "1"]
    assert game.gmcp("ls")[0]["id"] == row["id"]
    (game.root / "data/level.json").write_text("2")
    assert game.gmcp(*read)["value"] == "2"
    assert game.attempt("logs").stdout.count("importing") == imports


def test_the_kind_editor_starts_the_editor_or_is_refused(project):
    game = project()
    game.gmcp("run", "--detach", "--kind=editor")
    assert "scene_open" in [it["name"] for it in game.gmcp("commands")]
    (game.root / "gmcp.toml").write_text(COMMAND)
    assert "starts the game" in game.attempt("run", "--detach", "--kind=editor").stdout
