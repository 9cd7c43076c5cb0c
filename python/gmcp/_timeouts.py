"""A plugin that stops pytest-timeout's clock while a test waits for its games."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pytest

#: pytest-timeout's settings for a timer that runs, and when it was set.
_TIMER = pytest.StashKey[tuple[Any, float] | None]()


@pytest.hookimpl(optionalhook=True, tryfirst=True)
def pytest_timeout_set_timer(item: pytest.Item, settings: Any) -> None:
    item.stash[_TIMER] = (settings, time.monotonic())


@pytest.hookimpl(optionalhook=True, tryfirst=True)
def pytest_timeout_cancel_timer(item: pytest.Item) -> None:
    item.stash[_TIMER] = None


@contextmanager
def paused(item: pytest.Item) -> Iterator[None]:
    timer = item.stash.get(_TIMER, None)
    if timer is None:
        yield
        return
    settings, began = timer
    # A timer of no length would never go off.
    left = max(round(settings.timeout - (time.monotonic() - began), 2), 0.01)
    item.config.hook.pytest_timeout_cancel_timer(item=item)
    try:
        yield
    finally:
        rest = settings._replace(timeout=left)
        item.config.hook.pytest_timeout_set_timer(item=item, settings=rest)
