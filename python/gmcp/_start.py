"""The marker's `start`: what each test does first, unless its game is forked from after that."""

from collections.abc import Callable
from functools import cached_property

import pytest

from gmcp._game import Game

Start = Callable[[Game], object]


def start_of(item: pytest.Item) -> Start | None:
    """That of the nearest marker which says."""
    markers = item.iter_markers("gmcp")
    return next((it.kwargs["start"] for it in markers if "start" in it.kwargs), None)


class Names:
    """Names for the functions of one run, on which its workers agree.

    A pool can outlast the run, and a function can be edited, so no later run has the same.
    """

    def __init__(self, run: str, session: pytest.Session) -> None:
        self._run, self._session = run, session

    @cached_property
    def _places(self) -> dict[int, int]:
        """Where each function is first used. Two closures of one name are different functions."""
        places: dict[int, int] = {}
        for place, item in enumerate(self._session.items):
            places.setdefault(id(start_of(item)), place)
        return places

    def of(self, start: Start | None) -> str | None:
        """`None` also for one that was added after the collection, which is then always run."""
        place = self._places.get(id(start)) if start else None
        return None if place is None else f"{self._run}-{place}"
