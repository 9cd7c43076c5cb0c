"""Waits for what the game cannot look at itself, such as a file, by asking again and again."""

import time
from collections.abc import Callable, Iterator
from typing import Any

from gmcp._game import Game
from gmcp._locator import TIMEOUT
from gmcp._text import printable
from gmcp._time import millis

__tracebackhide__ = True

#: In seconds. The time between two tries grows to this.
_LONGEST_GAP = 0.25


class PollAssertions:
    """Each tries for up to `timeout` seconds, and then raises `AssertionError`."""

    def __init__(self, read: Callable[[], Any], game: Game | None) -> None:
        self._read = read
        self._game = game

    def to_be(self, value: Any, *, timeout: float = TIMEOUT) -> None:
        self._check(f"to_be({value!r})", timeout, lambda it: it == value)

    def not_to_be(self, value: Any, *, timeout: float = TIMEOUT) -> None:
        self._check(f"not_to_be({value!r})", timeout, lambda it: it != value)

    def to_be_above(self, bound: float, *, timeout: float = TIMEOUT) -> None:
        self._check(f"to_be_above({bound!r})", timeout, lambda it: it > bound)

    def to_be_below(self, bound: float, *, timeout: float = TIMEOUT) -> None:
        self._check(f"to_be_below({bound!r})", timeout, lambda it: it < bound)

    def to_contain(self, part: Any, *, timeout: float = TIMEOUT) -> None:
        self._check(f"to_contain({part!r})", timeout, lambda it: part in it)

    def not_to_contain(self, part: Any, *, timeout: float = TIMEOUT) -> None:
        self._check(f"not_to_contain({part!r})", timeout, lambda it: part not in it)

    def _check(self, claim: str, timeout: float, holds: Callable[[Any], Any]) -> None:
        for _ in tries(self._game, timeout):
            if holds(seen := self._read()):
                return
        message = f"expect.poll(…).{claim}: waited {timeout:g} s; last seen: {seen!r}"
        raise AssertionError(printable(message))


def tries(game: Game | None, timeout: float) -> Iterator[None]:
    """Yields at once, and then as time passes: the game's if there is one, or else ours."""
    millis("timeout", timeout, least=0)
    began, waited = time.monotonic(), 0.0
    yield
    rate = game._call("performance", {})["data"]["ticks_per_second"] if game and timeout else 0
    while waited < timeout:
        gap = min(waited / 2 + 0.01, _LONGEST_GAP, timeout - waited)
        if game:
            frames = max(round(gap * rate), 1)
            game._call("step", {"frames": frames, "pause": False})
            waited += frames / rate
        else:
            time.sleep(gap)
            waited = time.monotonic() - began
        yield
