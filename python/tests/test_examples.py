"""The suites in examples/. Coin Run needs Godot, and the recipe needs Node.js."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
TESTS = 28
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
    return lambda: pytester.runpytest_subprocess("-n", "8", "--gmcp-pool", "4")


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


def test_the_node_recipe(machine):
    command = ["node", "--test", "--test-reporter=tap", EXAMPLES / "node/sample.test.mjs"]
    without_games = subprocess.run(command, capture_output=True, text=True, check=False)
    assert "# fail 4" in without_games.stdout and "NO_INSTANCE" in without_games.stdout
    machine.gmcp("run", "-n", "2", "--detach", "--reset", "reset", "--", "gmcp", "sample")
    assert "# pass 4" in subprocess.check_output(command, text=True)


def test_the_shell_recipe(machine, pytester):
    manual = (EXAMPLES.parent / "docs/testing.md").read_text()
    [recipe] = [line for line in manual.splitlines() if "xargs" in line]
    scripts = pytester.mkdir("tests")
    for n in range(10):
        (scripts / f"score {n}.sh").write_text(
            f"gmcp call set_score '{{\"score\":{n}}}' >/dev/null && gmcp call state"
        )
    machine.gmcp("run", "-n", "2", "--detach", "--reset", "reset", "--", "gmcp", "sample")
    states = map(json.loads, subprocess.check_output(["sh", "-c", recipe]).splitlines())
    assert sorted((it["score"], it["writes"]) for it in states) == [(n, 1) for n in range(10)]
