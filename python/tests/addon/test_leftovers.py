"""What a launched Godot leaves behind: processes, and files in the registry."""

import os

import psutil
import pytest
from wire import Wire

GAME = """extends Node
func host():
	return OS.create_instance(["--headless", "--path", ProjectSettings.globalize_path("res://")])
func flood(mib):
	for i in mib * 16:
		print("x".repeat(1 << 16))
"""
linux = pytest.mark.linux("it looks into /proc")


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@linux
def test_an_instance_that_a_game_started_ends_when_that_crashes(project, machine):
    case = project({"main.gd": GAME})
    row = case.start()
    child = psutil.Process(Wire(row).run("host"))
    machine.wait_until(lambda: len(case.gmcp("ls")) == 2)
    psutil.Process(row["pid"]).kill()
    machine.wait_until(lambda: has_ended(child))


@linux
def test_a_playtest_ends_when_its_editor_crashes(project, machine):
    case = project()
    editor = case.start(flags=["--editor"])
    playtest = Wire({"id": Wire(editor).call("play")["instance"]})
    process = psutil.Process(playtest.entry["pid"])
    psutil.Process(editor["pid"]).kill()
    machine.wait_until(lambda: has_ended(process))


@linux
def test_a_flood_of_output_takes_bounded_room(project, machine):
    row = project({"main.gd": GAME}).start()
    game, slots = Wire(row), machine.registry / "slots"

    def is_small():
        opened = [f"/proc/{row['pid']}/fd/{it}" for it in os.listdir(f"/proc/{row['pid']}/fd")]
        taken = [os.stat(it).st_blocks * 512 for it in opened if "godot.log" in os.readlink(it)]
        shown = [it.stat().st_size for it in slots.glob("*.log")]
        assert len(taken) == 1
        return max(taken + shown) < 5 << 20

    for _ in range(2):
        game.run("flood", 20)
        machine.wait_until(is_small)


@linux
def test_a_playtests_log_takes_bounded_room_and_keeps_both_ends(project, machine):
    chatty = GAME + 'func say(text):\n\tprint(text)\nfunc _ready():\n\tprint("first")\n'
    case = project({"main.gd": chatty})
    editor = Wire(case.start(flags=["--editor"]))
    game = Wire({"id": editor.call("play")["instance"]})
    (log,) = case.root.glob(".godot/editor/gmcp-playtest-*.log")
    for _ in range(2):
        game.run("flood", 8)
        machine.wait_until(lambda: log.stat().st_blocks * 512 < 7 << 20)
    game.run("say", "last")
    assert "first" in editor.call("get_output", offset=0, limit=5)["lines"]
    assert editor.call("get_output", limit=1)["lines"] == ["last"]
