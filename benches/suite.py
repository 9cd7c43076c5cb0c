"""What a test and a suite cost in a real Godot game, the example Coin Run.

    python benches/suite.py [--runs 5] [tests] [play]

It needs GODOT_PATH, and a release build of gmcp and its pytest plugin, with pytest-xdist.
"""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from xml.etree import ElementTree

from table import Row, print_table

COIN_RUN = Path(__file__).parents[1] / "examples/coin-run"
GODOT = os.environ.get("GODOT_PATH", "godot")


class Project:
    """An imported copy of Coin Run, with a registry and user data of its own."""

    def __init__(self, scratch: Path) -> None:
        self.folder = shutil.copytree(COIN_RUN, scratch / "game")
        own = {"GMCP_REGISTRY_DIR": "registry", "XDG_DATA_HOME": "data"}
        self._env = os.environ | {name: str(scratch / folder) for name, folder in own.items()}
        self.time("gmcp", "init", "godot")
        self.time("gmcp", "run", "tests", "--detach")
        self.time("gmcp", "stop", "--all")

    def time(self, *command: str) -> float:
        began = time.perf_counter()
        done = subprocess.run(
            command, cwd=self.folder, env=self._env, capture_output=True, check=False
        )
        if done.returncode:
            sys.exit(f"{' '.join(command)} failed:\n{(done.stdout + done.stderr).decode()}")
        return time.perf_counter() - began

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
        # As a game that has done nothing for gmcp: each test gets a new process.
        for name in ("gmcp.toml", "pytest.ini"):
            (project.folder / name).unlink()
        _, with_relaunch = project.pytest("tests/test_playing.py", "--gmcp-pool", "1")
    bare, suite = "Godot's own start and stop", f"all {len(with_reset)} tests"
    return [
        Row("a test, with a reset command", median(with_reset), bare, start, " s"),
        Row("a test, on a game started for it", median(with_relaunch), bare, start, " s"),
        Row(f"{suite}, four at a time", parallel, "one at a time", serial, " s"),
    ]


def play() -> list[Row]:
    with fresh_project() as project:
        project.time("gmcp", "run", "tests", "-n", "1", "--clock", "stepped", "--detach")
        project.time("gmcp", "call", "node_click", '{"text":"Start"}')
        stepped = project.time("gmcp", "call", "step", '{"frames":3600}')
    return [Row("a minute of play", 60, "under the stepped clock", stepped, " s", "at least 100×")]


if __name__ == "__main__":
    print_table(tests, play)
