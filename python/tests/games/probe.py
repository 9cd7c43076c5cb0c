"""A game on gmcp.instance whose commands do what tests need, well or badly."""

import collections
import dataclasses
import enum
import os
import pathlib
import subprocess
import sys
import time

from gmcp.instance import CommandError, Instance, Reply

state = {"frames": 0, "ticks": 0, "stopped": 0, "released": False}
Suit = enum.Enum("Suit", "HEARTS")
Point = dataclasses.make_dataclass("Point", ["x", "y"])


def nested(levels, copies=1):
    value = 0
    for _ in range(levels):
        value = [value] * copies
    return value


def cycle():
    value = {"items": []}
    value["items"].append(value)
    return value


def pygame():
    import pygame

    pygame.display.init()
    return pygame


VALUES = {
    "mixed": lambda: {
        1: (Point(1, 2.5), Suit.HEARTS, {3}, collections.deque([None]), pathlib.Path("é")),
    },
    "shapes": lambda: [pygame().Rect(1, 2, 3, 4), pygame().Vector2(1, 2), pygame().Color("red")],
    "deepest": lambda: nested(127),
    "long": lambda: "x" * (60 << 20),
    "nan": lambda: {"ball": [1.0, float("nan")]},
    "cycle": cycle,
    "object": lambda: {"lock": object()},
    "bytes": lambda: b"\x89PNG",
    "key": lambda: {(1, 2): 3},
    "same_keys": lambda: {1: "a", "1": "b"},
    "surrogate": lambda: "\udc80",
    "integer": lambda: 10**5000,
    "too_deep": lambda: nested(128),
    "too_long": lambda: "é" * (32 << 20),
    "exponential": lambda: nested(100, copies=2),
    "surface": lambda: pygame().Surface((1, 1)),
    "key_states": lambda: pygame().key.get_pressed(),
}
sys.setrecursionlimit(1_000_000)
me = Instance("probe", labels={"seat": "1"})
me.command("state", lambda args: state, access="read", description="The counts", timeout=1.5)
me.command("value", lambda args: VALUES[args["name"]](), access="read")
me.command("echo", lambda args: args, access="read")
me.command("crash", lambda args: 1 / 0)
me.command("not_png", lambda args: Reply(png=b"GIF89a"))
me.command("release", lambda args: state.update(released=True), access="read")
me.command("nested_poll", lambda args: me.poll(None))
me.command("exit", lambda args: sys.exit(args.get("status")))
me.command("close", lambda args: me.close() or "closing")
MOVE = {
    "properties": {
        "steps": {"type": "integer", "minimum": 1, "maximum": 9, "default": 1},
        "way": {"enum": ["left", "right"]},
        "via": {"type": "array", "items": {"type": "number"}},
    },
    "required": ["way"],
    "additionalProperties": False,
}
me.command("move", lambda args: args, schema=MOVE)


@me.command("buy")
def buy(args):
    """Buys a sword"""
    raise CommandError("it costs 5 coins", code="TOO_POOR", hint="collect more")


@me.command("tick", access="read")
def tick(args):
    """Takes longer than a frame's whole allowance."""
    time.sleep(0.005)
    state["ticks"] += 1
    return state["frames"]


@me.command("frames")
def frames(args):
    first = state["frames"]
    for _ in range(args["count"]):
        yield
    return state["frames"] - first


def until_released(args):
    try:
        while not state["released"]:
            yield
        state["ticks"] += 1
    except GeneratorExit:
        state["stopped"] += 1
        raise


@me.command("patient")
def patient(args):
    while not me.is_cancelled:
        yield
    raise CommandError("nobody waits", code="CANCELLED")


me.command("lazy", lambda args: (number for number in (1, 2)), access="read")
me.command("yields", lambda args: (yield 1), access="read")
me.command("hold", until_released)
me.command("watch", until_released, access="read")


@me.command("children")
def children(args):
    """Starts a forked and a spawned child that stay, and a forked one that exits in good order."""
    stay = [sys.executable, "-c", "import time; time.sleep(600)"]
    spawned = subprocess.Popen(stay, close_fds=False)
    if sys.platform == "win32":
        return [spawned.pid]
    if (brief := os.fork()) == 0:
        sys.exit()
    os.waitpid(brief, 0)
    if (forked := os.fork()) == 0:
        time.sleep(600)
        os._exit(0)
    return [forked, spawned.pid]


os.chdir("/")
while True:
    state["frames"] += 1
    me.poll(0.01)
