"""A pool forks its games from a template, and no test can tell."""

import json
import os
import platform
import subprocess
import sys

import psutil
import pytest

pytestmark = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="only x86-64 Linux forks"
)

PROFILE = '[profiles.default]\ncommand = ["godot", "--headless", "--path", "."]\n'
HEADER = """import json, os, pathlib, subprocess, time, pytest
from gmcp import GmcpError, expect
def ask(game, method, *args):
    return game.call("node_call", path=".", method=method, args=list(args))["value"]
def is_fork(game):
    rows = json.loads(subprocess.check_output(["gmcp", "--json", "ls", "-i", game.id]))
    return rows[0].get("forked", False)
"""
COUNTS_LAUNCHES = """extends Node
func _init():
	var launches := FileAccess.open(OS.get_environment("LAUNCHES"), FileAccess.READ_WRITE)
	launches.seek_end()
	launches.store_line("launch")
"""


@pytest.fixture
def launches(tmp_path, monkeypatch):
    file = tmp_path / "launches"
    file.touch()
    monkeypatch.setenv("LAUNCHES", str(file))
    return lambda: file.read_text().count("launch")


@pytest.fixture
def play(project, pytester, monkeypatch, launches):
    """Writes a game whose `main.gd` ends in `code`. What it returns runs `tests` on a pool of one."""

    def write(code, tests, *, files=None, settings="", profile=""):
        own = {"main.gd": COUNTS_LAUNCHES + code, "test_game.py": HEADER + tests}
        own |= {"pytest.ini": "[pytest]", "gmcp.toml": PROFILE + profile}
        monkeypatch.chdir(project(own | (files or {}), settings).root)
        return lambda *options: pytester.runpytest_subprocess("--gmcp-pool=1", *options)

    return write


def games(machine):
    return [it for it in machine.processes() if "--headless" in it.info["cmdline"]]


SPOILS = """static var counter := 0
var kept := preload("res://kept.tres")
var diary := FileAccess.open("user://diary", FileAccess.WRITE)
var book := FileAccess.open("res://book.txt", FileAccess.READ)
var absolute := ProjectSettings.globalize_path("user://absolute")
var server := TCPServer.new()
var worker := Thread.new()
var go := Semaphore.new()
func _ready():
	print("the game has started")
	diary.store_line("first")
	diary.flush()
	book.get_line()
	worker.start(func(): go.wait(); return 7)
func state():
	return {
		"counter": counter, "autoload": get_node("/root/Kept").score, "resource": kept.resource_name,
		"files": Array(DirAccess.get_files_at("user://")), "line": book.get_line().left(6),
		"diary": FileAccess.get_file_as_string("user://diary"), "action": InputMap.has_action("new"),
		"listens": server.listen(int(OS.get_environment("GMCP_PORT_GAME")), "127.0.0.1") == OK,
		"variable": OS.get_environment("SPOILT"), "ticks": Engine.physics_ticks_per_second,
	}
func spoil():
	counter += 1
	get_node("/root/Kept").score += 1
	kept.resource_name = "spoilt"
	diary.store_line("second")
	diary.flush()
	book.seek_end()
	FileAccess.open(absolute, FileAccess.WRITE).store_line("spoilt")
	DirAccess.remove_absolute("user://given")
	InputMap.add_action("new")
	OS.set_environment("SPOILT", "1")
	Engine.physics_ticks_per_second = 30
	print("spoilt by ", OS.get_process_id())
	WorkerThreadPool.wait_for_group_task_completion(WorkerThreadPool.add_group_task(absi, 100))
	go.post()
	return [worker.wait_to_finish(), OS.create_process("sleep", ["600"])]
"""
LEAVES_NO_TRACE = """import psutil
seen, children = [], []
@pytest.mark.parametrize("round", range(4))
def test_it(game, round):
    assert is_fork(game) == (os.environ["GMCP_FORK"] == "1")
    assert ask(game, "state") == {
        "counter": 0, "autoload": 0, "resource": "whole", "files": ["diary", "given"],
        "line": "line 1", "diary": "first\\n", "action": False, "listens": True, "variable": "",
        "ticks": 60,
    }
    assert not any(it.is_running() and it.status() != "zombie" for it in children)
    joined, child = ask(game, "spoil")
    assert joined == 7
    children.append(psutil.Process(child))
    while f"spoilt by {game.pid}" not in game.log():
        time.sleep(0.01)
    assert game.log().count("spoilt by") == 1
    seen.append((game.id, game.pid))
    assert all(len(set(each)) == round + 1 for each in zip(*seen))
"""


@pytest.mark.parametrize(("forks", "launched"), [("1", 1), ("0", 4)])
def test_a_test_that_spoils_everything_leaves_no_trace(
    play, launches, monkeypatch, forks, launched
):
    monkeypatch.setenv("GMCP_FORK", forks)
    files = {
        "kept.gd": "extends Node\nvar score := 0",
        "kept.tres": '[gd_resource type="Resource" format=3]\n[resource]\nresource_name = "whole"',
        # Its second line is past what one read takes in.
        "book.txt": "".join(f"line {it}{'.' * 10_000}\n" for it in range(9)),
        "saves/given": "given",
    }
    settings, profile = '[autoload]\nKept="*res://kept.gd"\n', 'ports = ["game"]\nsaves = "saves"\n'
    result = play(SPOILS, LEAVES_NO_TRACE, files=files, settings=settings, profile=profile)()
    result.assert_outcomes(passed=4)
    assert "gmcp: warning" not in result.stdout.str()
    assert launches() in (launched, launched + (forks == "0"))


def test_a_fork_has_its_own_end_and_errors_and_those_of_the_start(play, launches):
    code = """func _ready():
	push_error("known")
func crash():
	OS.crash("meant")
func _exit_tree():
	if has_meta("late"):
		push_error("at the end")
"""
    tests = """
def test_crash(game):
    with pytest.raises(GmcpError):
        ask(game, "crash")
def test_status(game):
    game.call("quit", exit_code=3)
def test_late(game):
    ask(game, "set_meta", "late", True)
    game.call("quit")
def test_whole(game):
    assert is_fork(game)
    assert [it["message"] for it in game.errors()] == ["known"]
"""
    result = play(code, tests, profile='allow_errors = ["known"]')()
    result.assert_outcomes(passed=2, failed=2)
    result.stdout.fnmatch_lines(["*test_crash*", "*crashed with*", "*test_late*", "*at the end*"])
    assert launches() == 1


@pytest.mark.parametrize(("line", "different"), [("pass", 3), ("seed(5)", 1)])
def test_a_fork_is_young_and_as_random_as_a_launch(play, launches, line, different):
    code = f"""func _ready():
	{line}
func draw():
	return [randi(), Time.get_ticks_msec()]
"""
    tests = f"""
drawn = []
@pytest.mark.parametrize("round", range(3))
def test_it(game, round):
    number, age = ask(game, "draw")
    drawn.append((number, age))
    # The template stands by for as long as this takes.
    while round == 0 and ask(game, "draw")[1] < age + 5000:
        time.sleep(0.2)
    assert age < drawn[0][1] + 5000
    assert len({{number for number, _ in drawn}}) == min(round + 1, {different})
"""
    play(code, tests)().assert_outcomes(passed=3)
    assert launches() == 1


def test_each_clock_seed_and_set_of_saves_is_launched_once_and_a_restart_always(play, launches):
    code = """var number := randi()
var saved := FileAccess.get_file_as_string("user://slot")
"""
    tests = """
numbers = {}
@pytest.mark.parametrize("round", range(2))
@pytest.mark.parametrize("seed", [pytest.param(it, marks=pytest.mark.gmcp(seed=it)) for it in (1, 2)])
def test_seed(game, seed, round):
    assert numbers.setdefault(game.find(".").get("number"), seed) == seed
# Inside the project they would be sources too, since the code names the file.
@pytest.mark.gmcp(saves="../saves")
@pytest.mark.parametrize(("found", "left"), ["aa", "ab", "bb"])
def test_saves(game, found, left):
    assert is_fork(game) and game.find(".").get("saved") == found
    pathlib.Path("../saves/slot").write_text(left)
def test_restart(game):
    assert len(numbers) == 2
    game.restart()
    assert not is_fork(game)
"""
    play(code, tests, files={"../saves/slot": "a"})().assert_outcomes(passed=8)
    assert launches() == 1 + 2 + 2 + 1


INTRO = """var level := 0
var server := TCPServer.new()
func play(to):
	level += to
	print("level ", level)
	FileAccess.open("user://level", FileAccess.WRITE).store_string(str(level))
	if to == 3:
		server.listen(0, "127.0.0.1")
	if to == 4:
		push_error("in the intro")
func state():
	var saved := FileAccess.get_file_as_string("user://level")
	return [level, saved, Input.is_action_pressed("ui_left"), Engine.get_physics_frames(), randi()]
"""
STARTS = """
def reach(level):
    def start(game):
        with open("played", "a") as played:
            played.write(f"{level}")
        game.call("seed", value=level)
        ask(game, "play", level)
        game.call("input", action="ui_left", pressed=True)
        game.step(10)
    return pytest.mark.gmcp(start=start)
marks = {level: reach(level) for level in (1, 2, 3, 4)}
@pytest.mark.parametrize("level", [pytest.param(it, marks=marks[it]) for it in (1, 2, 3, 4) * 2])
def test_it(game, level):
    state = ask(game, "state")
    assert state[:3] == [level, f"{level}", True]
    while f"level {level}" not in game.log():
        time.sleep(0.01)
    with open("states", "a") as states:
        print(state, file=states)
    ask(game, "play", 100)
def test_without(game):
    assert ask(game, "state")[:3] == [0, "", False]
@pytest.mark.gmcp(start=lambda game: 1 / 0)
def test_broken(game):
    pass
async def never_run(game):
    pass
@pytest.mark.gmcp(start=never_run)
def test_async(game):
    pass
"""


def test_a_start_is_played_once_and_gives_what_it_would_before_each_test(
    play, launches, monkeypatch
):
    run, states = play(INTRO, STARTS, profile='clock = "stepped"'), {}
    for forks, played in [("1", "12343"), ("0", "12341234")]:
        monkeypatch.setenv("GMCP_FORK", forks)
        result = run()
        result.assert_outcomes(passed=7, failed=2, errors=2)
        assert result.stdout.str().count("cannot be forked after it: it has a socket") == int(forks)
        with open("played") as found, open("states") as noted:
            assert found.read() == played
            states[forks] = noted.read()
        assert forks == "0" or launches() == 1
        os.remove("played")
        os.remove("states")
    assert states["0"] == states["1"]


def test_a_start_keeps_its_saves_dates(play):
    code = """func old():
	return FileAccess.get_modified_time("user://old")
"""
    tests = """
def start(game):
    (folder,) = pathlib.Path(os.environ["GMCP_REGISTRY_DIR"]).glob("slots/*.data/godot/*/case")
    (folder / "old").touch()
    os.utime(folder / "old", (1000, 1000))
@pytest.mark.gmcp(start=start)
@pytest.mark.parametrize("round", range(2))
def test_it(game, round):
    assert ask(game, "old") == 1000
"""
    play(code, tests)().assert_outcomes(passed=2)


def test_a_start_that_has_met_an_edit_is_not_kept(play):
    code = 'func level():\n\treturn load("res://level.gd").NAME\n'
    tests = """
edits, seen = ['const NAME := "edited"'], []
def start(game):
    if edits:
        pathlib.Path("level.gd").write_text(edits.pop())
    ask(game, "set_meta", "level", ask(game, "level"))
@pytest.mark.gmcp(start=start)
@pytest.mark.parametrize("expected", ["edited", "first"])
def test_it(game, expected):
    pathlib.Path("level.gd").write_text('const NAME := "first"')
    assert ask(game, "get_meta", "level") == expected
"""
    play(code, tests, files={"level.gd": 'const NAME := "first"'})().assert_outcomes(passed=2)


def test_workers_share_a_slots_start_and_a_later_run_does_not(play, pytester):
    tests = """
def intro(game):
    with open("played", "a") as played:
        played.write("x")
    ask(game, "play", int(os.environ["LEVEL"]))
@pytest.mark.gmcp(start=intro)
@pytest.mark.parametrize("round", range(4))
def test_it(game, round):
    assert ask(game, "state")[0] == int(os.environ["LEVEL"])
"""
    play(INTRO, tests)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LAUNCHES", "played")
        open("played", "w").close()
        subprocess.run(["gmcp", "run", "--detach", "--timeout=5m"], check=True)
    for level in "12":
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("LEVEL", level)
            pytester.runpytest_subprocess("-n2").assert_outcomes(passed=4)
    with open("played") as played:
        assert played.read() == "launch\nxx"


def turn(case):
    """The row of the game that one holder has used."""
    handle = case.gmcp("lease", "acquire", "--wait", "5m")["lease"]
    (row,) = case.gmcp("ls")
    row["mark"] = case.call("node_get", "--lease", handle, path=".", property="mark")["value"]
    case.gmcp("lease", "release", handle)
    return row


def test_a_template_follows_the_build_and_is_replaced_if_it_is_lost(project, machine, launches):
    case = project({"main.gd": COUNTS_LAUNCHES + "var mark := 1", "gmcp.toml": PROFILE})
    case.gmcp("run", "--detach", "--timeout=5m")
    first, second = turn(case), turn(case)
    assert first["forked"]
    assert launches() == 1
    assert all(first[it] != second[it] for it in ("id", "pid"))
    (case.root / "main.gd").write_text(COUNTS_LAUNCHES + "var mark := 22")
    assert [turn(case)["mark"] for _ in range(2)] == [22, 22]
    assert launches() == 2
    machine.wait_until(lambda: len(games(machine)) == 2 and case.gmcp("ls"))
    (template,) = [it for it in games(machine) if it.pid != case.gmcp("ls")[0]["pid"]]
    template.kill()
    assert all(turn(case)["forked"] for _ in range(3))
    assert launches() == 3


def test_a_template_ends_with_its_supervisor(project, machine):
    case = project({"gmcp.toml": PROFILE})
    for end in (
        lambda row: case.gmcp("stop"),
        lambda row: psutil.Process(row["pid"]).parent().kill(),
    ):
        (row,) = case.gmcp("run", "--detach", "--timeout=5m")
        machine.wait_until(lambda: len(games(machine)) == 2)
        end(row)
        machine.wait_until(lambda: not games(machine))
    assert case.gmcp("ls") == []


def test_a_client_cannot_park_a_game(project):
    case = project({"gmcp.toml": PROFILE})
    case.gmcp("run", "--detach", "--timeout=5m")
    assert case.refused("gmcp.park")["code"] == "UNSUPPORTED"


def test_the_desktops_bus_is_no_socket_of_the_games(project):
    case = project({"gmcp.toml": PROFILE})
    words = ["dbus-run-session", "gmcp", "--json", "run", "--detach", "--timeout=5m"]
    assert json.loads(subprocess.check_output(words, cwd=case.root))[0]["forked"]


#: Stand-ins for native code, which are loaded into the game.
LIBRARIES = {
    "libcoreclr.so": "",
    "libgo.so": "signal(SIGURG, (void (*)(int))getpid);",
    "libshared.so": "mmap(0, 1, PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);",
    "libpipe.so": "int ends[2]; pipe(ends);",
    "liblock.so": 'flock(open("project.godot", O_RDONLY), LOCK_SH);',
}
#: Runs a program under a seccomp filter that meets ptrace with the first argument.
DENIES_PTRACE = """import ctypes, os, struct, sys
rules = [(0x20, 0, 0, 0), (0x15, 0, 1, 101), (6, 0, 0, int(sys.argv[1], 16)), (6, 0, 0, 0x7FFF0000)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *it) for it in rules))
prctl = ctypes.CDLL(None).prctl
assert prctl(38, 1, 0, 0, 0) == prctl(22, 2, struct.pack("HP", 4, ctypes.addressof(code)), 0, 0) == 0
os.execvp(sys.argv[2], sys.argv[2:])
"""
REFUSALS = {
    "window": ("it has a window", {"profile": 'display = "virtual"'}),
    "socket": ("a socket open", {"code": 'udp.bind(0, "127.0.0.1")'}),
    "child": ("another process", {"code": 'OS.create_process("sleep", ["600"])'}),
    "file": ("it is writing", {"code": 'file = FileAccess.open("out", FileAccess.WRITE)'}),
    "project": ("main.gd writes into", {"code": 'FileAccess.open("res://out", FileAccess.WRITE)'}),
    "sources": ("its sources are unknown", {"profile": 'reset = "relaunch"'}),
    "saves": ("the real saves", {"profile": "private_data = false"}),
    "wrapper": ("a wrapper runs it", {}),
    "runtime": ("libcoreclr.so, would not survive", {"library": "libcoreclr.so"}),
    "signals": ("it handles signal 23", {"library": "libgo.so"}),
    "memory": ("shared memory", {"library": "libshared.so"}),
    "pipe": ("it has pipe:", {"library": "libpipe.so"}),
    "lock": ("a lock on", {"library": "liblock.so"}),
    "ptrace": ("ptrace is denied", {"filter": "50001"}),
    "fatal ptrace": ("ptrace is denied", {"filter": "80000000"}),
    "unwanted": (None, {"profile": "fork = false"}),
}


@pytest.mark.parametrize("kind", REFUSALS)
def test_a_game_that_cannot_be_forked_is_launched_and_it_is_said_once(project, tmp_path, kind):
    why, way = REFUSALS[kind]
    profile = PROFILE + way.get("profile", "")
    if kind == "sources":
        profile = profile.replace('"godot"', """"sh", "-c", 'exec "$GODOT_PATH" "$@"', "sh" """)
    if kind == "wrapper":
        profile = profile.replace('"godot"', f'"timeout", "1h", "{os.environ["GODOT_PATH"]}"')
    if kind == "window":
        profile = profile.replace('"--headless"', '"--audio-driver", "Dummy"')
    if name := way.get("library"):
        headers = ["signal.h", "unistd.h", "fcntl.h", "sys/file.h", "sys/mman.h"]
        source = "".join(f"#include <{it}>\n" for it in headers)
        is_game = 'getenv("GMCP_LAUNCH")'
        source += "char *getenv(const char *); __attribute__((constructor)) void begin() "
        source += f"{{ if ({is_game}) {{ {LIBRARIES[name]} }} }}"
        compile_it = ["cc", "-w", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / name]
        subprocess.run(compile_it, input=source.encode(), check=True)
        profile += f'env = {{ LD_PRELOAD = "{tmp_path / name}" }}'
    code = (
        "extends Node\nvar mark := 1\nvar udp := PacketPeerUDP.new()\nvar file\nfunc _ready():\n\t"
    )
    case = project({"main.gd": code + way.get("code", "pass"), "gmcp.toml": profile})
    under = [sys.executable, "-c", DENIES_PTRACE, way["filter"]] if "filter" in way else []
    subprocess.run([*under, "gmcp", "run", "--detach", "--timeout=5m"], cwd=case.root, check=True)
    assert not any("forked" in turn(case) for _ in range(2))
    said = [it for it in case.attempt("logs").stdout.split("[gmcp]") if "cannot be forked" in it]
    assert [why in it for it in said] == ([True] if why else [])
