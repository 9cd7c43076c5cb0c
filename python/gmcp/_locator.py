"""Descriptions of nodes. The game does the finding and the waiting."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

from gmcp._cli import GmcpError
from gmcp._text import printable
from gmcp._time import millis

if TYPE_CHECKING:
    from gmcp._game import Game

__tracebackhide__ = True

#: In seconds of the game's time.
TIMEOUT = 5.0


@dataclass(frozen=True, repr=False)
class Locator:
    """The nodes that match a query. They are looked for anew at each use."""

    _game: "Game"
    _query: Mapping[str, str]
    _index: int | None = None

    def __repr__(self) -> str:
        words = ", ".join(f"{key}={value!r}" for key, value in self._query.items())
        return f"find({words})" + ("" if self._index is None else f".nth({self._index})")

    def __bool__(self) -> bool:
        # Or `assert game.find(text="Won")` would always pass.
        raise TypeError(f"{self} is neither true nor false; use expect(…).to_exist() or count()")

    @property
    def first(self) -> "Locator":
        return self.nth(0)

    @property
    def last(self) -> "Locator":
        return self.nth(-1)

    def nth(self, index: int) -> "Locator":
        """One match, in the order of the tree. It counts from 0, or back from -1."""
        if self._index is not None:
            raise TypeError(f"{self} is one match already")
        return replace(self, _index=index)

    def count(self) -> int:
        """How many match now, without waiting."""
        found = _looking(self._game).call("node_find", **self._arguments(), limit=1)
        return int(found["total_nodes"])

    def click(
        self,
        *,
        button: Literal["left", "right", "middle"] = "left",
        double: bool = False,
        timeout: float = TIMEOUT,
    ) -> None:
        """Waits until the one match is visible, enabled and uncovered, and clicks it."""
        _wait(self._game, "node_click", timeout, **self._arguments(), button=button, double=double)

    def fill(self, text: str, *, timeout: float = TIMEOUT) -> None:
        """Waits as `click` does, and types `text` in place of the field's own."""
        _wait(self._game, "node_fill", timeout, **self._arguments(), value=text)

    def get(self, property: str, *, timeout: float = TIMEOUT) -> Any:
        """A property of the one match, or a part of one, such as "position:x"."""
        path = self._path(timeout)
        return _looking(self._game).call("node_get", path=path, property=property)["value"]

    def set(self, property: str, value: Any, *, timeout: float = TIMEOUT) -> None:
        self._game.call("node_set", path=self._path(timeout), property=property, value=value)

    def call(self, method: str, *args: Any, timeout: float = TIMEOUT) -> Any:
        """Calls a method of the one match, and returns its result once it has one."""
        path = self._path(timeout)
        reply = self._game.call("node_call", path=path, method=method, args=list(args))
        # Under `expect_exit`, the game may end without an answer.
        return reply["value"] if reply else None

    def _arguments(self) -> dict[str, Any]:
        return {**self._query, **({} if self._index is None else {"index": self._index})}

    def _path(self, timeout: float) -> Any:
        game = _looking(self._game)
        return _wait(game, "wait_for", timeout, **self._arguments(), one=True)["path"]


class SignalWatch:
    """Listens from the start of a `with` block, and at its end waits for the signal."""

    #: What the signal carried. It is set once the block has ended.
    args: list[Any]

    def __init__(self, locator: Locator, name: str, timeout: float) -> None:
        self._locator = locator
        self._name = name
        self._timeout = timeout

    def __enter__(self) -> "SignalWatch":  # noqa: PYI034 - Python 3.10 has no Self
        game, path = _looking(self._locator._game), self._locator._path(self._timeout)
        self._watch = game.call("signal_watch", path=path, signal=self._name)["watch"]
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure is None:
            claim = f"expect_signal({self._locator}, {self._name!r})"
            seen = wait_or_fail(self._locator._game, claim, self._timeout, watch=self._watch)
            self.args = seen["args"]


def wait_or_fail(game: "Game", claim: str, timeout: float, /, **args: Any) -> Any:
    """Runs `wait_for`. An unmet wait is a failed assertion, and any other error stays one."""
    try:
        return _wait(_looking(game), "wait_for", timeout, **args)
    except GmcpError as error:
        if error.code not in ("WAIT_TIMEOUT", "AMBIGUOUS_NODE"):
            raise
        hint = f"\nhint: {error.hint}" if error.hint else ""
        raise AssertionError(printable(f"{claim}: {error.message}{hint}")) from None


def _looking(game: "Game") -> "Game":
    """`expect_exit` and the pause are about an action, and not about the search before it."""
    return replace(game, _expect_exit=False, _pause=0)


def _wait(game: "Game", command: str, timeout: float, /, **args: Any) -> Any:
    timeout_ms = millis("timeout", timeout, least=0)
    if game._timeout is None or game._timeout <= timeout:
        # The wait counts the game's time, which under the stepped clock can be slower than ours.
        game = game.with_options(timeout=30 + 10 * timeout)
    return game.call(command, **args, timeout_ms=timeout_ms)
