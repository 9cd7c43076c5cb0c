"""Descriptions of nodes. The game does the finding and the waiting."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from gmcp._cli import GmcpError
from gmcp._query import Filters, query
from gmcp._text import printable
from gmcp._time import millis

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from gmcp._game import Game

__tracebackhide__ = True

#: In seconds of the game's time.
TIMEOUT = 5.0


class Box(NamedTuple):
    """In the pixels of a screenshot."""

    x: int
    y: int
    width: int
    height: int


@dataclass(frozen=True, repr=False)
class Locator:
    """The nodes that match a query. They are looked for anew at each use."""

    _game: "Game"
    _query: Mapping[str, Any]

    def __repr__(self) -> str:
        return _spelling(self._query)

    def __bool__(self) -> bool:
        # Or `assert game.find(text="Won")` would always pass.
        raise TypeError(f"{self} is neither true nor false; use expect(…).to_exist() or count()")

    def find(self, path: str | None = None, **filters: "Unpack[Filters]") -> "Locator":
        """The nodes below any of its matches that meet all of these."""
        return replace(self, _query=query(path, filters, {"within": self._query}))

    def filter(self, **filters: "Unpack[Filters]") -> "Locator":
        """Those of its own matches that meet these too."""
        if "index" in self._query:
            raise TypeError(f"{self} is one match already; filter before first, last or nth")
        return replace(self, _query=query(None, filters, self._query))

    @property
    def first(self) -> "Locator":
        return self.nth(0)

    @property
    def last(self) -> "Locator":
        return self.nth(-1)

    def nth(self, index: int) -> "Locator":
        """One match, in the order of the tree. It counts from 0, or back from -1."""
        if "index" in self._query:
            raise TypeError(f"{self} is one match already")
        return replace(self, _query={**self._query, "index": index})

    def count(self) -> int:
        """How many match now, without waiting."""
        return int(self._found()["total_nodes"])

    def all(self) -> list["Locator"]:
        """A locator for each position among the matches that there are now."""
        count = self.count()
        return [self] * count if "index" in self._query else [self.nth(i) for i in range(count)]

    def box(self, *, timeout: float = TIMEOUT) -> Box | None:
        """Where the one match is, or None for a node without a place, such as a Timer."""
        _wait(_looking(self._game), "wait_for", timeout, **self._subject(), one=True)
        found = self._found()
        if found["total_nodes"] != 1:
            raise GmcpError("COMMAND_FAILED", f"{self} changed while its box was being read")
        box = found["nodes"][0].get("box")
        return None if box is None else Box(*box)

    def click(
        self,
        *,
        button: Literal["left", "right", "middle"] = "left",
        double: bool = False,
        timeout: float = TIMEOUT,
    ) -> None:
        """Waits until the one match is visible, enabled and uncovered, and clicks it."""
        _wait(self._game, "node_click", timeout, **self._query, button=button, double=double)

    def fill(self, text: str, *, timeout: float = TIMEOUT) -> None:
        """Waits as `click` does, and types `text` in place of the field's own."""
        _wait(self._game, "node_fill", timeout, **self._query, value=text)

    def hover(self, *, timeout: float = TIMEOUT) -> None:
        """Waits as `click` does, and moves the mouse onto it."""
        _wait(self._game, "node_hover", timeout, **self._query)

    def drag_to(self, target: "Locator | Sequence[float]", *, timeout: float = TIMEOUT) -> None:
        """Drags the one match with the mouse, to another or to a pixel."""
        to = with_queries(target, self._game)
        _wait(self._game, "node_drag", timeout, **self._query, to=to)

    def screenshot(self, path: str | os.PathLike[str] | None = None, /, **args: Any) -> bytes:
        """As the game's `screenshot`, of the one match's box."""
        return self._game.screenshot(path, **self._query, **args)

    def get(self, property: str, *, timeout: float = TIMEOUT) -> Any:
        """A property of the one match, or a part of one, such as "position:x"."""
        game = _looking(self._game)
        return _on_node(game, "node_get", timeout, **self._query, property=property)["value"]

    def set(self, property: str, value: Any, *, timeout: float = TIMEOUT) -> None:
        _on_node(self._game, "node_set", timeout, **self._query, property=property, value=value)

    def call(self, method: str, *args: Any, timeout: float = TIMEOUT) -> Any:
        """Calls a method of the one match, and returns its result once it has one."""
        reply = _on_node(self._game, "node_call", timeout, **self._query, method=method, args=args)
        # Under `expect_exit`, the game may end without an answer.
        return reply["value"] if reply else None

    def _found(self) -> Any:
        return _looking(self._game).call("node_find", **self._query, limit=1)

    def _subject(self) -> Mapping[str, Any]:
        """Its query for `wait_for`, whose own `visible` is something to wait for."""
        return {"query": self._query} if "visible" in self._query else self._query


class SignalWatch:
    """Listens from the start of a `with` block, and at its end waits for the signal."""

    #: What the signal carried. It is set once the block has ended.
    args: list[Any]

    def __init__(self, locator: Locator, name: str, timeout: float) -> None:
        self._locator = locator
        self._name = name
        self._timeout = timeout

    def __enter__(self) -> "SignalWatch":  # noqa: PYI034 - Python 3.10 has no Self
        locator, game = self._locator, _looking(self._locator._game)
        _wait(game, "wait_for", self._timeout, **locator._subject(), one=True)
        self._watch = game.call("signal_watch", **locator._query, signal=self._name)["watch"]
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


def with_queries(value: Any, game: "Game") -> Any:
    """The arguments of a command, with each locator in them as its query."""
    if isinstance(value, Locator):
        if value._game.id != game.id:
            raise ValueError(f"{value} belongs to {value._game.name}, not to {game.name}")
        return value._query
    if isinstance(value, dict):
        return {key: with_queries(it, game) for key, it in value.items()}
    return [with_queries(it, game) for it in value] if isinstance(value, list | tuple) else value


def _spelling(of: Mapping[str, Any]) -> str:
    words = ", ".join(f"{key}={it!r}" for key, it in of.items() if key not in ("within", "index"))
    before = f"{_spelling(of['within'])}." if "within" in of else ""
    return f"{before}find({words})" + (f".nth({of['index']})" if "index" in of else "")


def _looking(game: "Game") -> "Game":
    """`expect_exit` and the pause are about an action, and not about the search before it."""
    return replace(game, _expect_exit=False, _pause=0)


def _on_node(game: "Game", command: str, timeout: float, /, **args: Any) -> Any:
    """The wait for the node comes on top of the time that the command itself may take."""
    timeout_ms = millis("timeout", timeout, least=0)
    if game._timeout is not None:
        game = game.with_options(timeout=game._timeout + timeout)
    elif timeout > TIMEOUT:
        return _wait(game, command, timeout, **args)
    return game.call(command, **args, timeout_ms=timeout_ms)


def _wait(game: "Game", command: str, timeout: float, /, **args: Any) -> Any:
    timeout_ms = millis("timeout", timeout, least=0)
    if game._timeout is None or game._timeout <= timeout:
        # The wait counts the game's time, which under the stepped clock can be slower than ours.
        game = game.with_options(timeout=30 + 10 * timeout)
    return game.call(command, **args, timeout_ms=timeout_ms)
