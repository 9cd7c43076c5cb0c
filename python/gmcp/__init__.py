"""Games for pytest: `expect`, and the types that the `game` and `games` fixtures use."""

from gmcp._cli import GmcpError
from gmcp._expect import GameAssertions, LocatorAssertions, expect
from gmcp._game import EngineError, Game
from gmcp._locator import Locator, SignalWatch

__all__ = [
    "EngineError",
    "Game",
    "GameAssertions",
    "GmcpError",
    "Locator",
    "LocatorAssertions",
    "SignalWatch",
    "expect",
]
