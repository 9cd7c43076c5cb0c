"""Assertions that wait, in the game, for what they claim."""

from typing import Any, overload

from gmcp._baselines import need_pillow
from gmcp._cli import GmcpError
from gmcp._game import Game
from gmcp._locator import TIMEOUT, Locator, wait_or_fail

__tracebackhide__ = True


class LocatorAssertions:
    """Each waits up to `timeout` seconds of the game's time, and then raises `AssertionError`."""

    def __init__(self, locator: Locator) -> None:
        self._locator = locator

    def to_exist(self, *, timeout: float = TIMEOUT) -> None:
        """At least one node matches."""
        self._check("to_exist()", timeout)

    def to_have_count(self, count: int, *, timeout: float = TIMEOUT) -> None:
        self._check(f"to_have_count({count!r})", timeout, count=count)

    def to_be_visible(self, *, timeout: float = TIMEOUT) -> None:
        """Exactly one match is visible."""
        self._check("to_be_visible()", timeout, visible=True, one=True)

    def to_be_hidden(self, *, timeout: float = TIMEOUT) -> None:
        """No match is visible, or there is none."""
        self._check("to_be_hidden()", timeout, visible=False)

    def to_have_text(self, text: str, *, timeout: float = TIMEOUT) -> None:
        self._check(f"to_have_text({text!r})", timeout, has_text=text)

    def to_have(self, property: str, value: Any, *, timeout: float = TIMEOUT) -> None:
        self._check(f"to_have({property!r}, {value!r})", timeout, property=property, equals=value)

    def _check(self, claim: str, timeout: float, **condition: Any) -> None:
        locator = self._locator
        claim = f"expect({locator}).{claim}"
        wait_or_fail(locator._game, claim, timeout, **locator._arguments(), **condition)


class GameAssertions:
    def __init__(self, game: Game) -> None:
        self._game = game

    def to_match_screenshot(self, name: str, tolerance: float = 0, *, threshold: int = 0) -> None:
        """Takes one screenshot, and compares it with the baseline of that name.

        `tolerance` is the share of the pixels that may differ, from 0 to 1. A pixel differs if one
        of its channels is off by more than `threshold`, of 255.
        """
        if not 0 <= tolerance < 1:
            raise ValueError(f"tolerance is a share below 1, such as 0.01, not {tolerance!r}")
        if not 0 <= threshold < 255:
            raise ValueError(f"threshold is from 0 to 254, not {threshold!r}")
        baselines = self._game._baselines
        assert baselines is not None, "this game does not come from a test's fixture"
        file = baselines.file_for(name)
        need_pillow()
        baselines.check(file, self._picture(), tolerance, threshold)

    def _picture(self) -> bytes:
        try:
            return self._game.screenshot()
        except GmcpError as error:
            if error.code != "HEADLESS":
                raise
            hint = "on Linux, add --gmcp-display virtual; a profile must leave out --headless"
            raise GmcpError(error.code, error.message, hint) from None


@overload
def expect(subject: Locator, /) -> LocatorAssertions: ...
@overload
def expect(subject: Game, /) -> GameAssertions: ...
def expect(subject: Locator | Game, /) -> LocatorAssertions | GameAssertions:
    """Starts an assertion, as in `expect(game.find(name="Player")).to_be_visible()`."""
    if isinstance(subject, Locator):
        return LocatorAssertions(subject)
    if isinstance(subject, Game):
        return GameAssertions(subject)
    raise TypeError(f"expect takes a locator or a game, not {subject!r}; use assert for a value")
