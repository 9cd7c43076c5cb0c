"""The plugin's options for a person who watches or debugs a test."""

import re
import sys

import pytest

MAIN = """extends Node

var frames := 0

func _physics_process(_delta: float) -> void:
	frames += 1
"""
HEADER = """
import time, pytest

def is_still(game):
    before = game.find(".").get("frames")
    time.sleep(0.5)
    return game.find(".").get("frames") - before < 5

@pytest.fixture
def watched(game):
    yield game
    while is_still(game):
        pass
"""


@pytest.mark.parametrize(("body", "option"), [("breakpoint()", "-q"), ("1 / 0", "--pdb")])
def test_in_a_debugger_the_game_stands_still_until_it_continues(run_suite, pytester, body, option):
    run_suite({"main.gd": MAIN}, f"{HEADER}\ndef test_it(watched):\n    {body}\n    pass")
    typed = b"p 'still', is_still(watched)\nc\n"
    result = pytester.run(sys.executable, "-m", "pytest", option, stdin=typed, timeout=120)
    result.stdout.fnmatch_lines(["*('still', True)"])


def test_a_kept_game_stands_still_after_pytest_has_ended(run_suite, machine):
    result = run_suite({"main.gd": MAIN}, "def test_it(game): assert False")("--gmcp-keep")
    call = re.search(r"look at \S+: gmcp (.*) scene_tree", result.stdout.str())[1].split()

    def frames():
        return machine.gmcp(*call, "node_get", '{"path":".","property":"frames"}')["value"]

    before = frames()
    machine.gmcp(*call, "scene_tree")
    assert frames() == before
    machine.gmcp(*call, "stand_still", "on=false")
    machine.wait_until(lambda: frames() > before)


def test_a_headed_game_is_started_without_the_headless_flag(suite, pytester):
    run = suite("""
        import psutil

        def test_it(game):
            assert "--headless" not in psutil.Process(game.pid).cmdline()
    """)
    command = 'command = ["gmcp", "sample", "--headless"]'
    pytester.makefile(".toml", gmcp=f"[profiles.default]\n{command}")
    run("--gmcp-headed").assert_outcomes(passed=1)
