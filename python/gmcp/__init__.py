"""Games for pytest: `expect`, and the types that the `game` and `games` fixtures use."""

from gmcp._cli import GmcpError
from gmcp._expect import GameAssertions, LocatorAssertions, expect
from gmcp._game import EngineError, Game
from gmcp._locator import Box, Locator, SignalWatch
from gmcp._poll import PollAssertions

__all__ = [
    "Box",
    "EngineError",
    "Game",
    "GameAssertions",
    "GmcpError",
    "Locator",
    "LocatorAssertions",
    "PollAssertions",
    "SignalWatch",
    "expect",
]
