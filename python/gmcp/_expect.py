"""Assertions that wait, in the game, for what they claim."""

import re
from collections.abc import Callable, Sequence
from typing import Any, overload

from gmcp._baselines import Baselines, compare_picture, compare_text, need_pillow
from gmcp._cli import GmcpError
from gmcp._game import Game
from gmcp._locator import TIMEOUT, Locator, wait_or_fail
from gmcp._poll import PollAssertions, tries
from gmcp._query import Text, source
from gmcp._time import millis

__tracebackhide__ = True

#: None is a value that a property can have.
_NOT_GIVEN: Any = object()
#: What differs from one run of a game to the next, or with a font.
_REFS_AND_BOXES = re.compile(r" \[(?:ref=\w+|box=[-\d,]+)\]")


class _PictureAssertions:
    def __init__(self, subject: Game | Locator) -> None:
        self._subject = subject
        self._game = subject if isinstance(subject, Game) else subject._game

    def to_match_screenshot(
        self,
        name: str,
        tolerance: float = 0,
        *,
        threshold: int = 0,
        mask: Sequence[Locator] = (),
        steady: bool = False,
        timeout: float = TIMEOUT,
    ) -> None:
        """Takes one screenshot, and compares it with the baseline of that name.

        `tolerance` is the share of the pixels that may differ, from 0 to 1. A pixel differs if one
        of its channels is off by more than `threshold`, of 255. What `mask` matches is painted
        over. With `steady`, it first waits until the picture has stopped changing.
        """
        if not 0 <= tolerance < 1:
            raise ValueError(f"tolerance is a share below 1, such as 0.01, not {tolerance!r}")
        if not 0 <= threshold < 255:
            raise ValueError(f"threshold is from 0 to 254, not {threshold!r}")
        file = self._baselines().file_for(name, "screenshot")
        need_pillow()
        # Another engine's command may take no arguments.
        args: dict[str, Any] = {key: it for key, it in [("mask", mask), ("steady", steady)] if it}
        if steady or self._subject is not self._game:
            args["timeout_ms"] = millis("timeout", timeout, least=0)
        png = self._picture(args)
        self._baselines().check(
            file, png, lambda it: compare_picture(it, png, tolerance, threshold)
        )

    def _baselines(self) -> Baselines:
        assert self._game._baselines is not None, "this game does not come from a test's fixture"
        return self._game._baselines

    def _picture(self, args: dict[str, Any]) -> bytes:
        try:
            if "timeout_ms" not in args:
                return self._game.screenshot(**args)
            # The wait counts the game's time, which can be slower than ours.
            game = self._game.with_options(timeout=30 + args["timeout_ms"] / 100)
            query = self._subject._query if isinstance(self._subject, Locator) else {}
            return game.screenshot(**query, **args)
        except GmcpError as error:
            if error.code != "HEADLESS":
                raise
            hint = "on Linux, add --gmcp-display virtual; a profile must leave out --headless"
            raise GmcpError(error.code, error.message, hint) from None


class LocatorAssertions(_PictureAssertions):
    """Each waits up to `timeout` seconds of the game's time, and then raises `AssertionError`.

    One about a text or a value needs exactly one match that has it, and so does its `not_` form.
    """

    def __init__(self, locator: Locator) -> None:
        super().__init__(locator)
        self._locator = locator

    def to_exist(self, *, timeout: float = TIMEOUT) -> None:
        """At least one node matches."""
        self._check("to_exist()", timeout)

    def not_to_exist(self, *, timeout: float = TIMEOUT) -> None:
        self._check("not_to_exist()", timeout)

    def to_have_count(self, count: int, *, timeout: float = TIMEOUT) -> None:
        self._check(f"to_have_count({count!r})", timeout, count=count)

    def not_to_have_count(self, count: int, *, timeout: float = TIMEOUT) -> None:
        self._check(f"not_to_have_count({count!r})", timeout, count=count)

    def to_be_visible(self, *, timeout: float = TIMEOUT) -> None:
        """Exactly one match is shown, on screen and not transparent."""
        self._check("to_be_visible()", timeout, visible=True, one=True)

    def not_to_be_visible(self, *, timeout: float = TIMEOUT) -> None:
        self._check("not_to_be_visible()", timeout, visible=True)

    def to_be_hidden(self, *, timeout: float = TIMEOUT) -> None:
        """No match is visible, or there is none."""
        self._check("to_be_hidden()", timeout, visible=False)

    def not_to_be_hidden(self, *, timeout: float = TIMEOUT) -> None:
        self._check("not_to_be_hidden()", timeout, visible=False)

    def to_have_text(self, text: Text, *, timeout: float = TIMEOUT) -> None:
        """That is all of its text, or is a pattern that is found in it."""
        self._check(f"to_have_text({text!r})", timeout, **_test("has_text", text))

    def not_to_have_text(self, text: Text, *, timeout: float = TIMEOUT) -> None:
        self._check(f"not_to_have_text({text!r})", timeout, **_test("has_text", text))

    def to_contain_text(self, text: Text, *, timeout: float = TIMEOUT) -> None:
        self._check(f"to_contain_text({text!r})", timeout, **_test("value_contains", text))

    def not_to_contain_text(self, text: Text, *, timeout: float = TIMEOUT) -> None:
        self._check(f"not_to_contain_text({text!r})", timeout, **_test("value_contains", text))

    def to_have(
        self, property: str, value: Any = _NOT_GIVEN, *, timeout: float = TIMEOUT, **tests: Any
    ) -> None:
        """The property is `value`, and is `above=`, is `below=` or `contains=` those."""
        self._compare("to_have", property, value, tests, timeout, property=property)

    def not_to_have(
        self, property: str, value: Any = _NOT_GIVEN, *, timeout: float = TIMEOUT, **tests: Any
    ) -> None:
        self._compare("not_to_have", property, value, tests, timeout, property=property)

    def to_return(
        self,
        method: str,
        value: Any = _NOT_GIVEN,
        *,
        args: Sequence[Any] = (),
        timeout: float = TIMEOUT,
        **tests: Any,
    ) -> None:
        """As `to_have`, for the result of a method, which is called at each look."""
        self._compare("to_return", method, value, tests, timeout, method=method, args=args)

    def not_to_return(
        self,
        method: str,
        value: Any = _NOT_GIVEN,
        *,
        args: Sequence[Any] = (),
        timeout: float = TIMEOUT,
        **tests: Any,
    ) -> None:
        self._compare("not_to_return", method, value, tests, timeout, method=method, args=args)

    def _compare(
        self, claim: str, name: str, value: Any, tests: dict[str, Any], timeout: float, **of: Any
    ) -> None:
        words, keys = (
            [repr(name)],
            {"above": "above", "below": "below", "contains": "value_contains"},
        )
        if value is not _NOT_GIVEN:
            words.append(repr(value))
            of |= _test("equals", value)
        for key, wanted in tests.items():
            if key not in keys:
                raise TypeError(f"{claim} takes above, below or contains, not {key}")
            words.append(f"{key}={wanted!r}")
            test = _test(keys[key], wanted)
            if test.keys() & of.keys():
                raise TypeError(f"{claim} takes one pattern")
            of |= test
        if len(words) == 1:
            raise TypeError(f"{claim} needs a value, or above, below or contains")
        self._check(f"{claim}({', '.join(words)})", timeout, **of)

    def _check(self, claim: str, timeout: float, **condition: Any) -> None:
        if claim.startswith("not_"):
            condition["negate"] = True
        claim = f"expect({self._locator}).{claim}"
        wait_or_fail(self._game, claim, timeout, **self._locator._subject(), **condition)


class GameAssertions(_PictureAssertions):
    def to_match_snapshot(
        self, name: str, *, path: str | None = None, timeout: float = TIMEOUT
    ) -> None:
        """Waits until the snapshot, without refs and boxes, is the baseline of that name."""
        baselines = self._baselines()
        file = baselines.file_for(name, "snapshot")
        for _ in tries(self._game, timeout):
            text = _REFS_AND_BOXES.sub("", self._game.snapshot(path)) + "\n"
            if not file.exists() or compare_text(file, text)[0] is None:
                break
        baselines.check(file, text.encode(), lambda it: compare_text(it, text))


def _test(key: str, wanted: Any) -> dict[str, Any]:
    return {"value_matches": source(wanted)} if isinstance(wanted, re.Pattern) else {key: wanted}


class _Expect:
    @overload
    def __call__(self, subject: Locator, /) -> LocatorAssertions: ...
    @overload
    def __call__(self, subject: Game, /) -> GameAssertions: ...
    def __call__(self, subject: Locator | Game, /) -> LocatorAssertions | GameAssertions:
        """Starts an assertion, as in `expect(game.find(name="Player")).to_be_visible()`."""
        if isinstance(subject, Locator):
            return LocatorAssertions(subject)
        if isinstance(subject, Game):
            return GameAssertions(subject)
        advice = "use assert for a value, or expect.poll for one that is to change"
        raise TypeError(f"expect takes a locator or a game, not {subject!r}; {advice}")

    def poll(self, read: Callable[[], Any], game: Game | None = None) -> PollAssertions:
        """Calls `read` until its result is as claimed. A Godot `game` runs between the calls."""
        if not callable(read):
            raise TypeError(f"expect.poll takes a function, such as a lambda, not {read!r}")
        return PollAssertions(read, game)


expect = _Expect()
