"""Coin Run's suite, which needs Godot, and the shell recipe. node/test runs examples/node."""

import json
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
ADDON = EXAMPLES.parent / "addons/gmcp"
TESTS = 34
PLAYING = "tests/test_playing.py"
KILLED_WORKER = "tests/test_rules.py::test_a_walk_ends_at_a_wall"
KILLED_GAME = "tests/test_rules.py::test_a_coin_scores_once"

# Each kill comes while its test holds a game and has changed it, among the other workers.
SABOTAGE = f"""
import json, subprocess, psutil, pytest

@pytest.hookimpl(tryfirst=True)
def pytest_runtest_call(item):
    if item.nodeid in ({KILLED_WORKER!r}, {KILLED_GAME!r}):
        game = item.funcargs["game"]
        game.call("move", direction="right", steps=2)
        [row] = json.loads(subprocess.check_output(["gmcp", "ls", "--json", "-i", game.id]))
        psutil.Process(row["pid"] if item.nodeid == {KILLED_GAME!r} else None).kill()
"""


@pytest.fixture
def coin_run(pytester, machine):
    unwanted = shutil.ignore_patterns("addons", ".godot", "__pycache__", ".pytest_cache")
    shutil.copytree(EXAMPLES / "coin-run", pytester.path, ignore=unwanted, dirs_exist_ok=True)
    machine.gmcp("init", "godot")
    shutil.copytree(ADDON, pytester.path / "addons/gmcp", dirs_exist_ok=True)
    return lambda: pytester.runpytest_subprocess("-n", "8", "--gmcp-pool", "4")


@pytest.fixture
def play(coin_run, pytester):
    """Runs the player's tests on a game that has done nothing for gmcp but install the addon."""
    for name in ("gmcp.toml", "pytest.ini"):
        (pytester.path / name).unlink()
    shutil.rmtree(pytester.path / "mcp")
    return lambda *options: pytester.runpytest_subprocess(PLAYING, "--gmcp-pool", "2", *options)


def test_eight_workers_pass_on_four_godot_games(coin_run, machine):
    result = coin_run()
    assert machine.processes() == []
    result.assert_outcomes(passed=TESTS)
    result.stdout.fnmatch_lines(["gmcp: started tests-1, tests-2, tests-3, tests-4", "8 workers*"])


def test_a_killed_worker_and_a_killed_game_fail_only_their_own_tests(coin_run, machine, pytester):
    pytester.makeconftest(SABOTAGE)
    result = coin_run()
    assert machine.processes() == []
    result.assert_outcomes(passed=TESTS - 2, failed=2)
    failed = {line.split()[1] for line in result.outlines if line.startswith("FAILED ")}
    assert failed == {KILLED_WORKER, KILLED_GAME}
    result.stdout.fnmatch_lines([f"*crashed while running '{KILLED_WORKER}'"])


def test_a_fresh_clone_with_no_settings_is_played_on_either_clock(play, machine):
    play().assert_outcomes(passed=6)
    play("--gmcp-clock", "stepped", "--gmcp-seed", "1").assert_outcomes(passed=6)
    assert machine.processes() == []


def test_a_typo_in_the_start_handler_fails_each_test_that_clicks_it(play, pytester):
    # It is the handler's last line, so most of these tests see all that they look for.
    script = pytester.path / "game.gd"
    line = script.read_text().splitlines().index("\t$Banner/Timer.start()") + 1
    script.write_text(script.read_text().replace("$Banner/Timer", "$Banner/Tmier"))
    play("--gmcp-clock", "stepped", "--junitxml=report.xml").assert_outcomes(passed=1, failed=5)
    failures = ElementTree.parse(pytester.path / "report.xml").findall(".//failure")
    assert [f"res://game.gd:{line}: " in it.text for it in failures] == [True] * 5


@pytest.mark.unix("it needs sh and xargs")
def test_the_shell_recipe(machine, pytester):
    manual = (EXAMPLES.parent / "docs/runners.md").read_text()
    [recipe] = [line.removeprefix("$ ") for line in manual.splitlines() if "xargs" in line]
    scripts = pytester.mkdir("tests")
    for n in range(10):
        (scripts / f"score {n}.sh").write_text(
            f"gmcp call set_score '{{\"score\":{n}}}' >/dev/null && gmcp call state"
        )
    machine.gmcp("run", "-n", "2", "--detach", "--reset", "reset", "--", "gmcp", "sample")
    states = map(json.loads, subprocess.check_output(["sh", "-c", recipe]).splitlines())
    assert sorted((it["score"], it["writes"]) for it in states) == [(n, 1) for n in range(10)]
