"""Python's ways to describe nodes and texts, as the arguments of the game's commands."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

__tracebackhide__ = True

Text = str | re.Pattern[str]

_FLAGS = {re.IGNORECASE: "i", re.MULTILINE: "m", re.DOTALL: "s", re.VERBOSE: "x"}


class Filters(TypedDict, total=False):
    name: str | None
    #: All of the text, or a pattern that is found in it.
    text: Text | None
    #: A part of the text.
    contains: Text | None
    matches: Text | None
    tooltip: str | None
    group: str | None
    #: A class or a `class_name`.
    type: str | None
    #: Properties, and the values that they have.
    where: Mapping[str, Any] | None
    visible: bool | None
    #: From a snapshot.
    ref: str | None
    #: A pixel of a screenshot.
    at: Sequence[float] | None


def query(path: str | None, filters: Filters, base: Mapping[str, Any]) -> dict[str, Any]:
    """`base` with these filters added."""
    made = dict(base)
    for key, value in {"path": path, **filters}.items():
        if key != "path" and key not in Filters.__annotations__:
            raise TypeError(f"there is no filter {key}; use {', '.join(Filters.__annotations__)}")
        if isinstance(value, re.Pattern):
            if key not in ("text", "contains", "matches"):
                raise TypeError(f"{key} takes no pattern; text does")
            key, value = "matches", source(value)
        if value is None:
            continue
        if key in made:
            raise TypeError(f"a locator takes one {key}, and this has {made[key]!r} already")
        made[key] = value
    if made == base:
        raise TypeError("give a path or a filter, such as name, text, group or type")
    return made


def source(pattern: Text) -> str:
    """For Godot's regular expressions, which take their flags inline."""
    if isinstance(pattern, str):
        return pattern
    flags = "".join(letter for flag, letter in _FLAGS.items() if pattern.flags & flag)
    # Without this, Godot's letters are only those of ASCII.
    has_letters = pattern.flags & re.UNICODE and re.search(r"\\[wWbB]", pattern.pattern)
    return ("(*UCP)" if has_letters else "") + (f"(?{flags})" if flags else "") + pattern.pattern
