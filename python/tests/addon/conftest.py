"""The addon in the real engine, which GODOT_PATH names, on small projects that each test writes."""

import itertools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ADDON = Path(__file__).parents[3] / "addons/gmcp"
SETTINGS = """config_version=5
[application]
config/name="case"
run/main_scene="res://main.tscn"
[rendering]
renderer/rendering_method="gl_compatibility"
"""
SCENE = """[gd_scene format=3]
[ext_resource type="Script" path="res://main.gd" id="1"]
[node name="Main" type="Node2D"]
script = ExtResource("1")
"""


class Project:
    """Its main scene is a Node2D with `main.gd`, unless `files` has a `main.tscn`."""

    def __init__(self, root, files, settings):
        self.root = root
        own = {"project.godot": SETTINGS + settings, "main.tscn": SCENE, "main.gd": "extends Node"}
        for path, text in (own | files).items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_text(text)
        self.gmcp("init", "godot")
        shutil.copytree(ADDON, root / "addons/gmcp", dirs_exist_ok=True)

    def attempt(self, *words):
        words = ["gmcp", "--json", *map(str, words)]
        return subprocess.run(words, cwd=self.root, capture_output=True, text=True, check=False)

    def gmcp(self, *words):
        done = self.attempt(*words)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def start(self, *options, window=False, flags=()):
        """`options` are those of `gmcp run`, and `flags` Godot's. Returns the game's row."""
        if window and sys.platform != "linux":
            pytest.skip("needs Linux: a virtual display")
        options += ("--display", "virtual") if window else ()
        flags = (*flags, *(("--audio-driver", "Dummy") if window else ("--headless",)))
        run = ("run", "--detach", "--timeout", "5m", *options)
        return self.gmcp(*run, "--", "godot", "--path", self.root, *flags)[0]

    def call(self, command, *options, **args):
        return self.gmcp("call", *options, command, json.dumps(args))

    def refused(self, command, *options, **args):
        """The error of a command that has to fail."""
        done = self.attempt("call", *options, command, json.dumps(args))
        assert done.returncode != 0, done.stdout
        return json.loads(done.stdout)["error"]

    def get(self, name, path="."):
        return self.call("node_get", path=path, property=name)["value"]


class ByHand:
    """A game that no launcher started, so that a test chooses its variables and sees its exit."""

    def __init__(self, machine, words, env, log):
        self.machine, self.log = machine, log
        with log.open("w") as output:
            self.process = subprocess.Popen(words, env=env, stdout=output, stderr=output)

    def row(self):
        def listed():
            assert self.process.poll() is None, self.log.read_text()
            files = self.machine.registry.glob("instances/*.json")
            entries = [json.loads(it.read_text()) for it in files]
            return [it for it in entries if it["pid"] == self.process.pid]

        self.machine.wait_until(listed)
        return listed()[0]

    def end(self):
        """Waits for its exit status, and gives that with all that it printed."""
        return self.process.wait(120), self.log.read_text().strip()


@pytest.fixture
def by_hand(machine, tmp_path):
    numbers = itertools.count()

    def start(case, *flags, **variables):
        words = [os.environ["GODOT_PATH"], "--headless", "--no-header", "--path", case.root, *flags]
        env = os.environ | {name: str(value) for name, value in variables.items()}
        return ByHand(machine, words, env, tmp_path / f"output-{next(numbers)}")

    return start


@pytest.fixture
def project(machine, tmp_path, monkeypatch):
    if not os.environ.get("GODOT_PATH"):
        pytest.skip("needs GODOT_PATH=$(scripts/get-godot)")
    # On macOS the saves are below HOME, which pytester has moved.
    monkeypatch.setenv("APPDATA" if os.name == "nt" else "XDG_DATA_HOME", str(tmp_path / "data"))

    def write(files=None, settings="", name="game"):
        return Project(tmp_path / name, files or {}, settings)

    return write


@pytest.fixture
def run_suite(project, pytester, monkeypatch):
    """Writes a project with a test file. What it returns runs pytest there, on a pool of one."""

    def write(files, tests, *, settings="", profile='errors = "fail"'):
        own = {"test_game.py": tests, "pytest.ini": "[pytest]"}
        if profile is not None:
            command = 'command = ["godot", "--headless", "--path", "."]'
            own["gmcp.toml"] = f'[profiles.default]\n{command}\nreset = "reset_game"\n{profile}'
        monkeypatch.chdir(project(files | own, settings).root)
        return lambda *options: pytester.runpytest_subprocess("--gmcp-pool=1", *options)

    return write
