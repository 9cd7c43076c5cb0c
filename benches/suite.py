"""What a test and a suite cost in a real Godot game, the example Coin Run.

    python benches/suite.py [--runs 5] [tests] [forks] [addon] [play] [match] [records]

It needs GODOT_PATH, and a release build of gmcp and its pytest plugin, with pytest-xdist
and psutil.
"""

import contextlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from xml.etree import ElementTree

import psutil
from table import Row, print_table

COIN_RUN = Path(__file__).parents[1] / "examples/coin-run"
GODOT = os.environ.get("GODOT_PATH", "godot")
SHORT_TESTS = """import pytest
@pytest.mark.parametrize("round", range(20))
def test_the_title(game, round):
    assert game.find(text="Start").get("visible")
"""
MATCH = """import pathlib, pytest, time
@pytest.mark.gmcp(count=2)
def test_a_minute(games):
    host, guest = games
    began = time.perf_counter()
    guest.call("join", port=host.call("host")["port"])
    host.step(3600)
    pathlib.Path("took").write_text(str(time.perf_counter() - began))
"""


class Project:
    """An imported copy of Coin Run, with a registry and user data of its own."""

    def __init__(self, scratch: Path) -> None:
        self.folder = shutil.copytree(COIN_RUN, scratch / "game")
        own = {"GMCP_REGISTRY_DIR": "registry", "XDG_DATA_HOME": "data"}
        self.env = os.environ | {name: str(scratch / folder) for name, folder in own.items()}
        self.time("gmcp", "init", "godot")
        self.time("gmcp", "run", "tests", "--detach")
        self.time("gmcp", "stop", "--all")

    def time(self, *command: str) -> float:
        began = time.perf_counter()
        done = subprocess.run(
            command, cwd=self.folder, env=self.env, capture_output=True, check=False
        )
        if done.returncode:
            sys.exit(f"{' '.join(command)} failed:\n{(done.stdout + done.stderr).decode()}")
        return time.perf_counter() - began

    def processor_time(self, *command: str) -> float:
        before = os.times()
        self.time(*command)
        after = os.times()
        return sum(after[2:4]) - sum(before[2:4])

    def megabytes(self) -> float:
        """Of its games, by Linux's proportional share of the pages that they have."""
        processes = psutil.process_iter(["cwd", "cmdline"])
        here = (it for it in processes if it.info["cwd"] == str(self.folder))
        games = (it for it in here if "--headless" in it.info["cmdline"])
        return float(sum(it.memory_full_info().pss for it in games) / 1e6)

    def pytest(self, *options: str) -> tuple[float, list[float]]:
        """The seconds of all of pytest, and of each test with its wait for a clean game."""
        took = self.time(sys.executable, "-m", "pytest", "--junitxml=times.xml", *options)
        cases = ElementTree.parse(self.folder / "times.xml").iter("testcase")
        return took, [float(case.attrib["time"]) for case in cases]


@contextlib.contextmanager
def fresh_project() -> Iterator[Project]:
    with tempfile.TemporaryDirectory() as scratch:
        project = Project(Path(scratch))
        try:
            yield project
        finally:
            project.time("gmcp", "stop", "--all")


def tests() -> list[Row]:
    with fresh_project() as project:
        start = project.time(GODOT, "--headless", "--path", ".", "--quit-after", "1")
        serial, with_reset = project.pytest()
        parallel, _ = project.pytest("-n", "4")
    bare, suite = "Godot's own start and stop", f"all {len(with_reset)} tests"
    return [
        Row("a test, with a reset command", median(with_reset), bare, start, " s"),
        Row(f"{suite}, four at a time", parallel, "one at a time", serial, " s"),
    ]


def forks() -> list[Row]:
    """As a game that has done nothing for gmcp: each test gets a new process."""
    with fresh_project() as project:
        for name in ("gmcp.toml", "pytest.ini"):
            (project.folder / name).unlink()
        (project.folder / "test_short.py").write_text(SHORT_TESTS)
        took, tests, memory = {}, {}, {}
        for mode in "01":
            project.env["GMCP_FORK"] = mode
            took[mode], tests[mode] = project.pytest("test_short.py")
            project.time("gmcp", "run", "--detach")
            memory[mode] = project.megabytes()
            project.time("gmcp", "stop")
    fresh = {mode: median(times) for mode, times in tests.items()}
    return [
        Row("a short test, on a fork", fresh["1"], "on a launch", fresh["0"], " s"),
        Row("20 of those, with the start of pytest", took["1"], "on launches", took["0"], " s"),
        Row("a template and a fork", memory["1"], "a game", memory["0"], " MB", "at most 1.5×"),
    ]


def addon() -> list[Row]:
    with fresh_project() as project:
        launch = (GODOT, "--headless", "--path", ".", "--quit-after", "5")
        with_addon = median(project.processor_time(*launch) for _ in range(5))
        settings = project.folder / "project.godot"
        settings.write_text(re.sub(r"(?m)^Gmcp=.*", "", settings.read_text()))
        without = median(project.processor_time(*launch) for _ in range(5))
    what = "processor time of a launch"
    return [Row(what, with_addon, "without the addon", without, " s", "at most 1.25×")]


def play() -> list[Row]:
    with fresh_project() as project:
        project.time("gmcp", "run", "tests", "-n", "1", "--clock", "stepped", "--detach")
        project.time("gmcp", "call", "node_click", '{"text":"Start"}')
        stepped = project.time("gmcp", "call", "step", '{"frames":3600}')
    return [Row("a minute of play", 60, "under the stepped clock", stepped, " s", "at least 100×")]


def match() -> list[Row]:
    with fresh_project() as project:
        (project.folder / "test_match.py").write_text(MATCH)
        project.pytest("test_match.py", "--gmcp-clock", "stepped")
        took = float((project.folder / "took").read_text())
    return [Row("a minute of two players", 60, "in step", took, " s", "at least 10×")]


def records() -> list[Row]:
    rows = []
    with fresh_project() as project:
        for clock in ("real", "stepped"):
            took = {}
            for mode in "01":
                project.env["GMCP_RECORD"] = mode
                took[mode] = sum(project.pytest("--gmcp-clock", clock, "-k", "not network")[1])
            what = f"the tests of one player on the {clock} clock, recorded"
            rows.append(Row(what, took["1"], "`GMCP_RECORD=0`", took["0"], " s", "at most 1.1×"))
    return rows


if __name__ == "__main__":
    print_table(tests, forks, addon, play, match, records)
