"""Games for pytest: the types that the `game` and `games` fixtures use."""

from gmcp._cli import GmcpError
from gmcp._game import Game

__all__ = ["Game", "GmcpError"]
