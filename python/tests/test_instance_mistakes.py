"""What gmcp.instance refuses, in the process that asks for it."""

import json
import os
import socket

import pytest
from gmcp.instance import CommandError, Instance, PublishError


async def coroutine(args):
    return args


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        ({"name": "gmcp.status"}, "belongs to the protocol"),
        ({"name": ""}, "not empty"),
        ({"handler": lambda: 1}, "takes one argument"),
        ({"handler": {"left": 3}}, "must be a function"),
        ({"handler": coroutine}, "cannot be async"),
        ({"access": "readonly"}, "use one of read, scene_read, write, file_write"),
        ({"timeout": 0}, "positive number of seconds"),
        ({"schema": {"type": "array"}}, "must describe an object"),
        ({"schema": {"properties": {"x": "integer"}}}, "properties.x must be a JSON Schema"),
        ({"schema": {"properties": {"x": {"type": "int"}}}}, "type is 'int'; use one of"),
        ({"schema": {"properties": {"x": int}}}, "properties.x is of type type"),
        ({"schema": {"required": "x"}}, "required must be a list"),
    ],
)
def test_a_mistaken_command_raises_where_it_is_offered(machine, mistake, words):
    with Instance("inline") as me, pytest.raises((TypeError, ValueError), match=words):
        me.command(**{"name": "score", "handler": lambda args: 1} | mistake)


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        ({"name": ""}, "not empty"),
        ({"kind": "server"}, '"game" or "editor"'),
        ({"labels": {"seat": 1}}, "strings to strings"),
        ({"labels": {"a": "x" * 70_000}}, "over 64 KiB"),
        ({"port": 70_000}, "from 1 to 65535"),
    ],
)
def test_a_mistaken_instance_raises_and_leaves_nothing(machine, mistake, words):
    with pytest.raises((TypeError, ValueError), match=words):
        Instance(**{"name": "inline"} | mistake)
    assert list(machine.registry.glob("instances/*")) == []
    Instance("inline").close()


def test_what_keeps_it_from_being_published_is_named(machine, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(PublishError, match=f"cannot listen on 127.0.0.1:{port}"):
            Instance("inline", port=port)
    monkeypatch.setenv("GMCP_LAUNCH", '{"id":"a"}')
    with pytest.raises(PublishError, match="GMCP_LAUNCH is not as"):
        Instance("inline")
    machine.registry.touch()
    with pytest.raises(PublishError, match="is not a folder. Set GMCP_REGISTRY_DIR"):
        Instance("inline")


@pytest.mark.unix("it calls chown")
def test_another_users_folders_are_left_alone(machine, tmp_path, monkeypatch):
    if os.geteuid() != 0:
        pytest.skip("only root can give a folder away")
    theirs = tmp_path / "theirs"
    theirs.mkdir()
    os.chown(theirs, 12345, 12345)
    monkeypatch.setenv("HOME", str(theirs))
    for registry, words in ((str(theirs), "belongs to another user"), ("", "without sudo")):
        monkeypatch.setenv("GMCP_REGISTRY_DIR", registry)
        with pytest.raises(PublishError, match=words):
            Instance("inline")
    assert list(theirs.iterdir()) == []


def test_a_launch_that_its_parent_has_claimed_is_not_taken(machine, tmp_path, monkeypatch):
    (tmp_path / "report").write_text("the parent's")
    launch = {"id": "parent", "token": "t", "port": 1, "report": str(tmp_path / "report")}
    monkeypatch.setenv("GMCP_LAUNCH", json.dumps(launch))
    with Instance("child", kind="editor", project=tmp_path) as me:
        [row] = machine.gmcp("ls")
        assert (row["id"], row["kind"], row["project"]) == (me.id, "editor", str(tmp_path))
    assert me.id != "parent"
    assert (tmp_path / "report").read_text() == "the parent's"


def test_a_handler_cannot_claim_that_it_never_ran():
    with pytest.raises(ValueError, match="belongs to the protocol"):
        CommandError("no", code="LEASE_LOST")
