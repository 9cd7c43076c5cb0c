"""pytest's command line, and the `gmcp` marker."""

import argparse
from pathlib import Path
from typing import Any

import pytest

from gmcp import _lease
from gmcp._cli import GmcpError
from gmcp._protocol import Acquire

MARKER = (
    "gmcp(count, labels, needs, instance, kind, resources, wait, ttl, errors, allow_errors, saves, "
    "clock, seed, start): what `game` and `games` lease, and what an engine error does to the test"
)
_HOW_MANY = {"count", "needs"}


def add_to(parser: pytest.Parser) -> None:
    add = parser.getgroup("gmcp", "games from gmcp").addoption
    add(
        "--gmcp-pool",
        type=_count,
        metavar="N",
        help="start N games for this session, and stop them after it "
        "(default: use the games that are running, or else start as many as the tests need)",
    )
    add(
        "--gmcp-profile",
        type=_profile,
        action="append",
        metavar="NAME[=N]",
        help='the profile in gmcp.toml to start them from; may be repeated (default: "default")',
    )
    add(
        "--gmcp-project",
        type=Path,
        metavar="PATH",
        help="the game's folder "
        "(default: the project around pytest's rootdir, the tests or the working directory)",
    )
    add(
        "--gmcp-clock",
        choices=("stepped", "real"),
        help="under the stepped clock, frames pass only while a call needs them, at full speed "
        "(default: the profile's, else real)",
    )
    add(
        "--gmcp-seed",
        type=_whole,
        metavar="N",
        help="the seed of the game's random numbers in each test",
    )
    add(
        "--gmcp-display",
        choices=("virtual",),
        help="Linux: give each game an X server of its own, so that it can take screenshots",
    )
    add("--gmcp-headed", action="store_true", default=None, help="show each game in a window")
    add(
        "--gmcp-slowmo",
        type=_whole,
        default=0,
        metavar="MS",
        help="pause for so many milliseconds after each action",
    )
    add(
        "--gmcp-keep",
        action="store_true",
        default=None,
        help="leave a failed test's games running, held still, for an hour",
    )
    add(
        "--gmcp-any-build",
        action="store_true",
        help="take a game whatever it was started from (default: only this checkout's build)",
    )
    add(
        "--gmcp-update-screenshots",
        "--gmcp-update-snapshots",
        action="store_true",
        help="write the baselines, pictures and snapshots, that are missing or do not match",
    )


def for_own_games(config: pytest.Config) -> dict[str, Any]:
    """Those that were given of the options that apply only to games which pytest starts."""
    names = ("clock", "seed", "display", "headed", "keep")
    return {name: it for name in names if (it := config.getoption(f"gmcp_{name}")) is not None}


def profiles(config: pytest.Config) -> list[tuple[str | None, int | None]]:
    """The profiles to start, with their numbers of copies. None is gmcp's default for either."""
    copies = config.getoption("gmcp_pool")
    named = config.getoption("gmcp_profile") or ([(None, None)] if copies else [])
    return [(name, own or copies) for name, own in named]


def asked_by(item: pytest.Item) -> Acquire:
    """What to lease. A test's marker adds to its class's and its module's."""
    asked: dict[str, Any] = {}
    # A test that has a list of its own still needs that of its module.
    lists: dict[str, list[str]] = {"resources": [], "allow_errors": []}
    try:
        for marker in item.iter_markers("gmcp"):
            if marker.args:
                raise TypeError("it takes only keywords, such as count=2")
            # Each says how many, so the nearer marker's stands alone.
            overruled = _HOW_MANY if _HOW_MANY & asked.keys() else set()
            asked = {key: it for key, it in marker.kwargs.items() if key not in overruled} | asked
            for key, found in lists.items():
                found += _lease.texts(key, marker.kwargs.get(key, ()))
        if asked.get("saves") is not None:
            asked["saves"] = item.path.parent / asked["saves"]
        if not callable(start := asked.pop("start", None)) and start is not None:
            raise TypeError(f"start is a function that takes a game, not {start!r}")
        asked.update(lists)
        return _lease.request(**asked)
    except TypeError as cause:
        raise GmcpError("INVALID_PARAMS", f"the gmcp marker: {cause}") from None


def _count(text: str) -> int:
    if not text.strip().isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of games above 0")
    return int(text)


def _profile(text: str) -> tuple[str, int | None]:
    name, counted, copies = text.partition("=")
    return name, _count(copies) if counted else None


def _whole(text: str) -> int:
    if not text.strip().isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 0 or more")
    return int(text)
