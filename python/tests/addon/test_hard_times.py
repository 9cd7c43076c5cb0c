"""The addon, `gmcp.instance` and `gmcp::game` among strangers, and on a full disk."""

import contextlib
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

PROBE = Path(__file__).parents[1] / "games/probe.py"


@pytest.fixture
def start(request, machine, tmp_path):
    """Starts an instance by hand, and gives the file that has its output."""
    log = tmp_path / "output.log"

    def start(side):
        command = {"rust": ["gmcp", "sample"], "python": [sys.executable, PROBE]}.get(side)
        if command is None:
            root = request.getfixturevalue("project")().root
            command = [os.environ["GODOT_PATH"], "--headless", "--path", root]
            command += ["--editor"] if side == "editor" else []
        with log.open("w") as output:
            subprocess.Popen(command, stdout=output, stderr=output)
        return log

    return start


@pytest.fixture
def filler(machine, tmp_path):
    """The file that fills the registry's disk, which is mounted in a namespace of its own."""
    (disk := tmp_path / "disk").mkdir()
    mount = 'mount -t tmpfs -o size=1m,mode=700 none "$0" && echo mounted && cat'
    words = ["unshare", "-Urm", "sh", "-c", mount, disk]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as keeper:
        assert keeper.stdout.readline() == b"mounted\n", "this needs user namespaces"
        machine.registry.symlink_to(f"/proc/{keeper.pid}/root{disk}")
        with pytest.raises(OSError, match="No space left"):
            (machine.registry / "filler").write_bytes(bytes(2 << 20))
        yield machine.registry / "filler"


def connect(entry):
    host, port = entry["endpoints"]["control"]["address"].split(":")
    return socket.create_connection((host, int(port)), timeout=120)


@pytest.mark.parametrize("side", ["game", "python", "rust"])
def test_lines_without_the_token_cost_little_and_keep_no_client_out(start, machine, side):
    start(side)
    machine.wait_until(lambda: list(machine.registry.glob("instances/*.json")))
    entry = json.loads(next(machine.registry.glob("instances/*.json")).read_text())
    process = psutil.Process(entry["pid"])
    before = process.memory_info().rss
    for body in (b'{"a":[' + b"1," * (8 << 20) + b"1]}", b'{"id":"' + b"x" * (16 << 20) + b'"}'):
        with connect(entry) as peer:
            peer.sendall(body + b"\n")
            reply = json.loads(peer.makefile("rb").readline())
            assert (reply["id"], reply["code"]) == (None, "UNAUTHORIZED")
    with contextlib.ExitStack() as stalled:
        for _ in range(20):
            stalled.enter_context(connect(entry)).sendall(b"[" * (40 << 20))
        assert process.memory_info().rss - before < 400 << 20
        # The token comes last, and in two pieces.
        request = {"id": 1, "command": "gmcp.status", "pad": "é" * (1 << 20)}
        line = json.dumps(request | {"token": entry["token"]}, ensure_ascii=False).encode() + b"\n"
        with connect(entry) as peer, connect(entry) as other:
            peer.sendall(line[:-9])
            other.sendall(line)
            assert json.loads(other.makefile("rb").readline())["success"]
            peer.sendall(line[-9:])
            assert json.loads(peer.makefile("rb").readline())["success"]


@pytest.mark.linux("it mounts a disk")
@pytest.mark.parametrize("side", ["game", "editor", "python", "rust"])
def test_on_a_full_disk_it_says_so_and_is_listed_once_there_is_room(start, machine, filler, side):
    log = start(side)
    machine.wait_until(lambda: "cannot write" in log.read_text())
    assert list(machine.registry.glob("instances/*.json")) == []
    filler.unlink()
    machine.wait_until(lambda: machine.gmcp("ls"))
    assert log.read_text().count("cannot write") == 1
    assert list(machine.registry.glob("instances/*.tmp")) == []
