"""Real Bevy apps, which GMCP_TEST_BEVY names, and several engines side by side."""

import json
import os
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]
STAND_IN = ROOT / "target/debug/examples/stand-in"
TESTS, ROUNDS = 24, 3
COUNTER = {"resource": "bevy_app::Counter"}

INCREMENTS = f"""
import pathlib, time, pytest

@pytest.mark.parametrize("number", range({TESTS}))
def test_increment(game, number):
    # The first tests keep their apps until all four are in use, so that the others must queue.
    pathlib.Path(f"{{game.pid}}.used").touch()
    deadline = time.monotonic() + 120
    while len(list(pathlib.Path().glob("*.used"))) < 4:
        assert time.monotonic() < deadline
        time.sleep(0.02)
    for _ in range({ROUNDS}):
        count = game.call("world.get_resources", **{COUNTER})["value"]["value"]
        game.call("world.mutate_resources", **{COUNTER}, path=".value", value=count + 1)
"""


def run_bevy(machine, *options):
    app = os.environ["GMCP_TEST_BEVY"]
    return machine.gmcp("run", "--detach", "--protocol", "bevy-remote", *options, "--", app)


def test_four_bevy_apps_serve_six_workers_and_lose_no_increment(pytester, machine):
    apps = run_bevy(machine, "-n", "4")
    suite = pytester.makepyfile(test_increments=INCREMENTS)

    pytester.runpytest_subprocess(suite, "-n", "6").assert_outcomes(passed=TESTS)

    read = ("world.get_resources", json.dumps(COUNTER))
    counts = [machine.gmcp("call", "-i", it["id"], *read)["value"]["value"] for it in apps]
    assert sum(counts) == TESTS * ROUNDS
    assert min(counts) >= ROUNDS
    assert {it.stem for it in pytester.path.glob("*.used")} == {str(it["pid"]) for it in apps}


def test_five_engines_are_listed_together(pytester, machine, monkeypatch):
    """Godot, Bevy and pygame are real. Unity and Unreal are stand-ins."""
    for name, text in {
        "unity/ProjectSettings/ProjectVersion.txt": "",
        "unity/Packages/manifest.json": '{"dependencies": {"com.unity.pipeline": "1"}}',
        "unreal/Config/DefaultEngine.ini": "",
        "unreal/Game.uproject": "{}",
    }.items():
        (pytester.path / name).parent.mkdir(parents=True, exist_ok=True)
        (pytester.path / name).write_text(text)
    monkeypatch.setenv("STAND_IN_JOURNAL", str(pytester.path / "journal"))
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    for engine, program in (("unity", "Unity"), ("unreal", "UnrealEditor")):
        (pytester.path / program).symlink_to(STAND_IN)
        monkeypatch.setenv(f"{engine.upper()}_PATH", f"./{program}")
        machine.gmcp("run", "--detach", "--engine", engine, "--project", engine)
    run_bevy(machine)
    machine.gmcp("run", "--detach", "--", "python", ROOT / "examples/pong/pong.py")
    shutil.copytree(ROOT / "examples/coin-run", "godot", ignore=shutil.ignore_patterns("addons"))
    subprocess.run(["gmcp", "init", "godot"], cwd="godot", check=True)
    machine.gmcp("run", "--detach", "--engine", "godot", "--project", "godot", "--", "--headless")

    rows = machine.gmcp("ls")
    engines = sorted(row["engine"].split()[0].lower() for row in rows)
    assert engines == ["bevy", "godot", "pygame", "unity", "unreal"]
    table = subprocess.check_output(["gmcp", "ls"], text=True)
    assert all(row["id"] in table and machine.gmcp("commands", "-i", row["id"]) for row in rows)
    subprocess.run(["gmcp", "doctor"], check=True)
