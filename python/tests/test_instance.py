"""gmcp.instance in real processes, beyond what the conformance suite checks of every side."""

import json
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil
import pytest
from gmcp.instance import Instance, PublishError

PROBE = Path(__file__).parent / "games/probe.py"


class Peer:
    """A raw connection."""

    def __init__(self, entry):
        host, port = entry["endpoints"]["control"]["address"].split(":")
        self.socket = socket.create_connection((host, int(port)), timeout=120)
        self.lines = self.socket.makefile("rb")
        self.token = entry["token"]

    def line(self, command, args=None, **fields):
        request = {"id": "1", "command": command, "args": args, "token": self.token} | fields
        return json.dumps(request).encode() + b"\n"

    def send(self, command, args=None, **fields):
        self.socket.sendall(self.line(command, args, **fields))

    def read(self):
        return json.loads(self.lines.readline())

    def ask(self, command, args=None, **fields):
        self.send(command, args, **fields)
        return self.read()

    def state(self):
        return self.ask("state")["data"]

    def close(self):
        self.lines.close()
        self.socket.close()


class Probe:
    def __init__(self, folder, registry, **env):
        self.log = folder / "probe.log"
        env = os.environ | {"GMCP_REGISTRY_DIR": str(registry), "SDL_VIDEODRIVER": "dummy"} | env
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, PROBE], env=env, cwd=folder, stderr=log
            )
        self.peers = []
        deadline = time.monotonic() + 120
        while not (files := list(registry.glob("instances/*.json"))):
            assert self.process.poll() is None and time.monotonic() < deadline, self.log.read_text()
            time.sleep(0.01)
        self.file = files[0]
        self.entry = json.loads(self.file.read_bytes())
        #: In a virtual environment on Windows, `process` only starts this one.
        self.game = psutil.Process(self.entry["pid"])
        assert self.process.pid in (self.game.pid, self.game.ppid())

    def connect(self):
        self.peers.append(Peer(self.entry))
        return self.peers[-1]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for peer in self.peers:
            peer.close()
        self.process.kill()
        self.process.wait()


@pytest.fixture
def probe(machine, tmp_path):
    with Probe(tmp_path, machine.registry) as probe:
        yield probe


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """One game for the tests that leave it as it was."""
    folder = tmp_path_factory.mktemp("shared")
    with Probe(folder, folder / "registry") as probe:
        yield probe


def test_importing_takes_only_the_standard_library():
    source = """
import sys
before = set(sys.modules)
import gmcp.instance, gmcp.conformance.__main__
print(*{it.partition(".")[0] for it in set(sys.modules) - before} - sys.stdlib_module_names)
"""
    found = subprocess.check_output([sys.executable, "-c", source], text=True).split()
    assert [it for it in found if not it.startswith("_sysconfigdata")] == ["gmcp"]


def test_gmcp_lists_and_calls_a_game_started_by_hand(probe, machine):
    [row] = machine.gmcp("ls")
    assert (row["name"], row["pid"], row["labels"]) == ("probe", probe.game.pid, {"seat": "1"})
    assert machine.gmcp("call", "-i", "probe", "echo", '{"é":[1]}') == {"é": [1]}


def test_the_default_registry_is_where_gmcp_looks_and_needs_no_gmcp(tmp_path):
    env = dict.fromkeys(("HOME", "USERPROFILE"), str(tmp_path))
    env |= {"GMCP_REGISTRY_DIR": "", "XDG_STATE_HOME": str(tmp_path / "no")}
    folder = subprocess.check_output(["gmcp", "registry", "path"], env=os.environ | env).decode()
    with Probe(tmp_path, Path(folder.strip()), PATH="", **env) as probe:
        assert probe.connect().ask("echo", {"a": 1})["data"] == {"a": 1}
        made = [it for it in probe.file.parents if tmp_path in it.parents]
        assert made
        if sys.platform != "win32":
            assert {it.stat().st_mode & 0o777 for it in made} == {0o700}


def test_a_relative_registry_is_restored_in_its_place(machine, tmp_path):
    with Probe(tmp_path, machine.registry, GMCP_REGISTRY_DIR=machine.registry.name) as probe:
        probe.connect().state()
        probe.file.write_text("damaged")
        machine.wait_until(lambda: probe.file.read_bytes() != b"damaged")
        assert json.loads(probe.file.read_bytes()) == probe.entry


def test_a_registry_that_cannot_be_restored_is_logged_and_tried_again(probe, machine):
    probe.connect().state()
    probe.game.suspend()
    shutil.rmtree(machine.registry)
    machine.registry.touch()
    probe.game.resume()
    machine.wait_until(lambda: "is not a folder" in probe.log.read_text())
    assert probe.connect().ask("state")["success"]
    machine.registry.unlink()
    machine.wait_until(probe.file.exists)


def test_its_project_is_the_nearest_folder_with_settings(machine, tmp_path):
    (tmp_path / "gmcp.toml").touch()
    (tmp_path / "below").mkdir()
    with Probe(tmp_path / "below", machine.registry) as probe:
        assert probe.entry["project"] == str(tmp_path.resolve())


@pytest.mark.unix("the game forks")
def test_children_keep_neither_its_port_nor_its_entry_alive(probe, machine):
    peer = probe.connect()
    children = [psutil.Process(pid) for pid in peer.ask("children")["data"]]
    assert [it["id"] for it in machine.gmcp("ls")] == [probe.entry["id"]]
    assert peer.ask("state")["success"]
    machine.wait_until(lambda: not any(it.net_connections() or lock_of(it) for it in children))
    probe.process.kill()
    probe.process.wait()
    assert machine.gmcp("ls") == []
    assert peer.lines.readline() == b""
    assert all(it.is_running() for it in children)


def lock_of(process):
    return [it for it in process.open_files() if it.path.endswith(".lock")]


def test_under_gmcp_run_it_is_one_instance_and_its_children_get_no_launch(machine):
    [row] = machine.gmcp("run", "--detach", "--", sys.executable, PROBE)
    assert (row["name"], row["labels"]) == ("probe", {"seat": "1"})
    spawned = psutil.Process(machine.gmcp("call", "children")[-1])
    assert "GMCP_COPY" in spawned.environ()
    assert "GMCP_LAUNCH" not in spawned.environ()
    assert [it.stem for it in machine.registry.glob("instances/*.json")] == [row["id"]]


@pytest.mark.parametrize(("status", "success"), [(None, True), (3, False)])
def test_a_handler_may_exit_and_is_still_answered(probe, status, success):
    waiting = probe.connect()
    waiting.send("watch")
    waiting.state()
    assert probe.connect().ask("exit", {"status": status})["success"] is success
    assert "the game is closing" in waiting.read()["error"]
    assert probe.process.wait(120) == (status or 0)
    assert list(probe.file.parent.iterdir()) == []


def test_a_handler_may_close_the_instance(probe):
    assert probe.connect().ask("close")["data"] == "closing"
    probe.process.wait(120)
    assert "this Instance is closed" in probe.log.read_text()
    assert not probe.file.exists()


def test_the_list_describes_each_command(shared):
    listed = {it["name"]: it for it in shared.connect().ask("list_commands")["data"]["commands"]}
    state = {"description": "The counts", "access": "read", "timeout_ms": 1500, "args": {}}
    assert listed["state"] == {"name": "state", **state}
    assert (listed["buy"]["description"], listed["buy"]["access"]) == ("Buys a sword", "write")
    assert listed["move"]["schema"]["type"] == "object"
    assert listed["move"]["args"]["steps"] == {"type": "integer", "optional": True}
    assert listed["move"]["args"]["way"] == {"type": "any", "optional": False}


def test_a_failure_has_its_message_code_and_hint(shared):
    failure = {"error": "it costs 5 coins", "code": "TOO_POOR", "hint": "collect more"}
    assert shared.connect().ask("buy") == {"id": "1", "success": False, **failure}


def test_a_handler_that_raises_fails_its_command_alone(shared):
    peer = shared.connect()
    reply = peer.ask("crash")
    assert (reply["code"], reply.get("ran")) == ("SCRIPT_ERROR", None)
    assert reply["error"].startswith(f"{PROBE}:") and "ZeroDivisionError" in reply["error"]
    assert "Traceback" in shared.log.read_text()
    assert "must be the bytes of a PNG file" in peer.ask("not_png")["error"]
    assert peer.ask("nested_poll")["data"] == 0


def test_results_become_json(shared):
    peer = shared.connect()
    mixed = {"1": [{"x": 1, "y": 2.5}, "HEARTS", [3], [None], "é"]}
    assert peer.ask("value", {"name": "mixed"})["data"] == mixed
    assert peer.ask("value", {"name": "shapes"})["data"] == [[1, 2, 3, 4], [1, 2], [255, 0, 0, 255]]
    assert str(peer.ask("value", {"name": "deepest"})["data"]).count("[") == 127


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("nan", "data.ball[1] is nan"),
        ("cycle", "data.items[0] contains itself"),
        ("object", "data.lock is of type object"),
        ("bytes", "data is bytes"),
        ("key", "has a key of type tuple"),
        ("same_keys", "two keys that are the same"),
        ("surrogate", r"holds '\udc80'"),
        ("integer", "too large a number"),
        ("too_deep", "over the limit of 128 levels"),
        ("too_long", "over the limit of 64 MiB"),
        ("exponential", "over the limit of 64 MiB"),
        ("surface", "data is of type Surface"),
        ("key_states", "data is of type ScancodeWrapper"),
    ],
)
def test_a_result_that_cannot_be_sent_says_why(shared, name, words):
    peer = shared.connect()
    reply = peer.ask("value", {"name": name})
    assert words in reply["error"] and reply["hint"]
    assert peer.ask("state")["success"]


def test_arguments_get_their_defaults_and_whole_numbers(shared):
    peer = shared.connect()
    assert peer.ask("move", {"way": "left"})["data"] == {"way": "left", "steps": 1}
    assert repr(peer.ask("move", {"way": "left", "steps": 2.0})["data"]["steps"]) == "2"


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ({}, "move: args.way is missing"),
        ({"way": "up"}, 'one of ["left", "right"]'),
        ({"way": "left", "steps": True}, "must be of type integer, not boolean"),
        ({"way": "left", "steps": 0}, "the least is 1"),
        ({"way": "left", "steps": 10}, "the most is 9"),
        ({"way": "left", "via": [1, "2"]}, "args.via[1] must be of type number"),
        ({"way": "left", "stpes": 1}, 'no "stpes" (it takes: steps, way, via)'),
    ],
)
def test_arguments_against_the_schema_are_refused(shared, args, words):
    reply = shared.connect().ask("move", args)
    assert (reply["code"], reply["ran"]) == ("INVALID_PARAMS", False)
    assert words in reply["error"]


def test_depth_counts_brackets_outside_strings_only(shared):
    peer = shared.connect()
    args = {"a": "\\", "b": '"' + "[" * 600, "c": [[]] * 600}
    assert peer.ask("echo", args)["data"] == args
    for levels, id in ((127, "1"), (1_000_000, None)):
        deep = b"[" * levels + b"]" * levels
        peer.socket.sendall(peer.line("echo", {"a": "]]\\", "b": "HERE"}).replace(b'"HERE"', deep))
        reply = peer.read()
        assert (reply["id"], reply["error"]) == (id, "the request is over the limit of 128 levels")


def test_odd_requests_are_answered(shared):
    peer = shared.connect()
    assert peer.ask("state", id="\ud800")["id"] is None
    assert r"\ud800" in peer.ask("\ud800")["error"]
    assert peer.ask("move", scene="res://a.tscn")["code"] == "WRONG_SCENE"
    assert peer.ask("state", fence=True)["code"] == "INVALID_PARAMS"
    assert peer.ask("echo", {"a": "x" * 100_000}, token="wrong")["code"] == "UNAUTHORIZED"


def test_each_yield_waits_one_frame(shared):
    assert shared.connect().ask("frames", {"count": 7})["data"] == 7


def test_values_that_a_handler_generates_are_not_taken_for_frames(shared):
    peer = shared.connect()
    assert peer.ask("lazy")["data"] == [1, 2]
    assert "return a list" in peer.ask("yields")["error"]


def test_without_its_client_a_mutation_ends_and_a_read_is_stopped(probe, machine):
    leaving, staying = probe.connect(), probe.connect()
    leaving.send("hold")
    leaving.send("watch")
    leaving.state()
    leaving.close()
    machine.wait_until(lambda: staying.state()["stopped"] == 1)
    assert staying.ask("frames", {"count": 0})["code"] == "BUSY"
    staying.ask("release")
    machine.wait_until(lambda: staying.state()["ticks"] == 1)
    assert staying.ask("frames", {"count": 0})["success"]


def test_a_handler_learns_that_its_caller_has_given_up(probe, machine):
    caller, other = probe.connect(), probe.connect()
    caller.send("patient", id="mine")
    assert caller.ask("gmcp.cancel", {"id": "another"})["success"]
    assert other.ask("gmcp.cancel", {"id": "mine"})["success"]
    assert other.ask("frames", {"count": 0})["code"] == "BUSY"
    assert caller.ask("gmcp.cancel", {"id": "mine"})["success"]
    assert caller.read()["code"] == "CANCELLED"
    caller.send("patient")
    assert caller.ask("gmcp.status")["data"]["busy"]
    caller.close()
    machine.wait_until(lambda: other.ask("frames", {"count": 0})["success"])


def test_force_stops_a_pending_mutation(probe):
    first, second = probe.connect(), probe.connect()
    first.send("hold")
    first.state()
    assert second.ask("frames", {"count": 0}, force=True)["success"]
    assert "gmcp gave up on it" in first.read()["error"]
    assert second.state()["stopped"] == 1


def test_a_connection_has_32_unfinished_commands_at_most(probe):
    peer = probe.connect()
    for number in range(33):
        peer.send("watch", id=number)
    reply = peer.read()
    assert (reply["id"], reply["code"], reply["ran"]) == (32, "BUSY", False)


def test_a_flood_is_spread_over_frames_and_leaves_others_their_turn(probe):
    flood, other = probe.connect(), probe.connect()
    other.state()
    flood.socket.sendall(flood.line("tick") * 50)
    frames = [flood.read()["data"] for _ in range(50)]
    assert len(set(frames)) == 50

    # With the game suspended, both have arrived before it looks.
    probe.game.suspend()
    flood.socket.sendall(flood.line("tick") * 50)
    other.send("state")
    probe.game.resume()
    assert other.read()["data"]["ticks"] < 55


def test_a_client_that_does_not_read_is_not_served_and_loses_nothing(probe, machine):
    stalled, other = probe.connect(), probe.connect()
    stalled.socket.sendall(stalled.line("value", {"name": "long"}) + stalled.line("tick"))
    assert stalled.socket.recv(1, socket.MSG_PEEK) == b"{"
    first = other.state()["frames"]
    machine.wait_until(lambda: other.state()["frames"] > first + 20)
    assert other.state()["ticks"] == 0
    assert len(stalled.read()["data"]) == 60 << 20
    assert stalled.read()["success"]


def test_a_line_without_an_end_is_cut_off_at_the_limit(shared):
    peer = shared.connect()
    peer.socket.sendall(b"x" * ((64 << 20) + 1))
    assert "over the limit of 64 MiB" in peer.read()["error"]
    assert peer.lines.readline() == b""


def test_poll_waits_for_a_handler_and_counts_it(machine):
    with Instance("inline") as me:
        me.command("thread", lambda args: threading.get_ident())
        peer = Peer(json.loads((machine.registry / f"instances/{me.id}.json").read_bytes()))
        peer.send("gmcp.status")
        assert (me.poll(), me.poll(0.05)) == (0, 0)
        peer.send("thread")
        assert me.poll(None) == 1
        assert "busy" in peer.read()["data"]
        assert peer.read()["data"] == threading.get_ident()
        peer.close()
        with pytest.raises(PublishError, match="has an Instance already"):
            Instance("second")
        with pytest.raises(ValueError, match="0 or more seconds"):
            me.poll(float("nan"))
    assert list(machine.registry.glob("instances/*")) == []
