"""The game's own handle: its entry, its commands and its `poll`."""

import atexit
import logging
import math
import os
import secrets
import sys
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal, TypeVar, overload

from gmcp.instance import _commands, _entry, _launch
from gmcp.instance._commands import Access, Handler
from gmcp.instance._dispatcher import Dispatcher
from gmcp.instance._outcomes import NoRoom, PublishError
from gmcp.instance._registry import Publication
from gmcp.instance._server import HOST, Server

logger = logging.getLogger("gmcp.instance")
_H = TypeVar("_H", bound=Handler)

#: A quarter of a frame at 60 a second.
_BUDGET = 0.004
_TIDY_EVERY = 0.5
#: The longest wait between two steps of a handler that yields.
_STEP_EVERY = 0.01
_LAST_REPLIES_WITHIN = 0.5

#: gmcp takes the entries of one process for one instance, so there is one at a time.
_current: "Instance | None" = None


class Instance:
    """A published game. It is listed from its creation until `close`, or the process's end.

    `project` is the folder in which gmcp looks for it. `port` is any free one by default, and under
    `gmcp run` the launcher's. Raises `PublishError` if it cannot listen or enter the registry.
    On a full disk it logs a warning instead, and `poll` lists it once there is room.
    """

    def __init__(
        self,
        name: str,
        *,
        kind: Literal["game", "editor"] = "game",
        labels: Mapping[str, str] | None = None,
        project: str | os.PathLike[str] | None = None,
        engine: str | None = None,
        port: int = 0,
    ) -> None:
        global _current
        if _current:
            raise PublishError("this process has an Instance already. Use it, or close it first")
        if not isinstance(port, int) or not 0 <= port < 65536:
            raise ValueError(f"port is {port!r}; give a number from 1 to 65535, or 0 for any")
        folder = None if project is None else Path(project)
        launch = _launch.claim()
        if folder is None and launch is None:
            folder = _entry.default_project()
        identity = _entry.identity(name, kind, labels or {}, folder, engine)
        #: Its id in the registry. Not from `random`, which games seed.
        self.id = launch.id if launch else secrets.token_hex(6)
        token = launch.token if launch else secrets.token_hex(24)
        if launch:
            # First, since the launcher reads the report as soon as the port answers.
            launch.write_report(_entry.encode(identity, self.id, token, f"{HOST}:{launch.port}"))
        self._dispatcher = Dispatcher(self.id)
        self._server = Server(launch.port if launch else port, token, self._dispatcher.dispatch)
        #: Where it listens, as `host:port`.
        self.address = f"{HOST}:{self._server.port}"
        self._publication: Publication | None = None
        self._is_lost = False
        self._tidy_at = time.monotonic() + _TIDY_EVERY
        self._polling = threading.Lock()
        self._is_closing = False
        _current = self
        try:
            if not launch:
                entry = _entry.encode(identity, self.id, token, self.address)
                self._publication = Publication(self.id, entry)
                self._publish(is_first=True)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> "Instance":  # noqa: PYI034 (Self needs Python 3.11)
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @overload
    def command(
        self,
        name: str,
        handler: _H,
        *,
        description: str | None = None,
        access: Access = "write",
        schema: Mapping[str, Any] | None = None,
        timeout: float | None = None,
    ) -> _H: ...

    @overload
    def command(
        self,
        name: str,
        *,
        description: str | None = None,
        access: Access = "write",
        schema: Mapping[str, Any] | None = None,
        timeout: float | None = None,
    ) -> Callable[[_H], _H]: ...

    def command(
        self,
        name: str,
        handler: Handler | None = None,
        *,
        description: str | None = None,
        access: Access = "write",
        schema: Mapping[str, Any] | None = None,
        timeout: float | None = None,
    ) -> object:
        """Offers a command, in place of any of that name. Without `handler` it is a decorator.

        The handler takes the arguments as a dict, already checked against `schema`. It returns the
        data or a `Reply`, or raises `CommandError`. Each `yield` in it waits for the next `poll`.
        `description` is its docstring by default. `timeout` is how many seconds clients allow it.
        """
        if callable(name):
            raise TypeError('a command needs a name, as in @me.command("score")')

        def offer(handler: _H) -> _H:
            command = _commands.describe(name, handler, description, access, schema, timeout)
            self._dispatcher.commands[name] = command
            return handler

        return offer if handler is None else offer(handler)

    @property
    def is_cancelled(self) -> bool:
        """In a handler that yields: whether its caller has cancelled, timed out or died."""
        return self._dispatcher.is_cancelled

    def poll(self, timeout: float | None = 0) -> int:
        """Serves what has arrived, and returns how many handlers it started or resumed.

        It waits up to `timeout` seconds for that to be one; with None, for ever. It starts nothing
        new after 4 ms of work. Called from within a handler, it does nothing.
        """
        if timeout is not None and not timeout >= 0:
            raise ValueError(f"timeout is {timeout!r}; give 0 or more seconds, or None")
        if not self._polling.acquire(blocking=False):
            return 0
        try:
            if _current is not self:
                raise RuntimeError("this Instance is closed, or belongs to the parent process")
            return self._poll(math.inf if timeout is None else timeout)
        finally:
            self._polling.release()
            if self._is_closing:
                self.close()

    def close(self) -> None:
        """Leaves the registry and stops listening. During a `poll`, once that returns."""
        self._is_closing = True
        if not self._polling.acquire(blocking=False):
            return
        try:
            if _current is self:
                self._withdraw()
        finally:
            self._polling.release()

    def _poll(self, timeout: float) -> int:
        dispatcher, started = self._dispatcher, time.monotonic()
        runs_before = dispatcher.runs
        if dispatcher.has_unfinished:
            timeout = min(timeout, _STEP_EVERY)
        dispatcher.resume()
        while not self._is_closing:
            now = time.monotonic()
            if now >= self._tidy_at:
                self._tidy_at = now + _TIDY_EVERY
                self._server.tidy()
                self._publish(is_first=False)
            runs_then = dispatcher.runs
            self._server.serve(max(0, min(started + timeout, self._tidy_at) - now), _BUDGET)
            if dispatcher.runs > runs_then or time.monotonic() >= started + timeout:
                break
        return dispatcher.runs - runs_before

    def _publish(self, *, is_first: bool) -> None:
        try:
            if self._publication:
                self._publication.restore()
            self._is_lost = False
        except PublishError as error:
            if is_first and not isinstance(error, NoRoom):
                raise
            if not self._is_lost:
                logger.warning("gmcp: %s", error)
            self._is_lost = True

    def _withdraw(self) -> None:
        try:
            if self._publication:
                self._publication.withdraw()
            self._dispatcher.cancel_all()
            self._server.finish_sending(_LAST_REPLIES_WITHIN)
        finally:
            self._let_go()

    def _let_go(self) -> None:
        global _current
        _current = None
        self._is_closing = True
        self._server.close()
        if self._publication:
            self._publication.disown()


@atexit.register
def _close_at_exit() -> None:
    if _current:
        _current.close()


def _let_go_in_child() -> None:
    """A child that kept the lock would keep a dead game listed, and its port taken."""
    if _current:
        _current._let_go()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_let_go_in_child)
