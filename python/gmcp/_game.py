"""One leased game."""

import base64
import binascii
import json
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from gmcp._baselines import Baselines
from gmcp._cli import GmcpError
from gmcp._link import note
from gmcp._locator import TIMEOUT, Locator, SignalWatch, with_queries
from gmcp._protocol import Answer, Call, Granted
from gmcp._query import Filters, query
from gmcp._request import Request
from gmcp._route import Route
from gmcp._time import millis

if TYPE_CHECKING:
    from typing_extensions import Unpack

__tracebackhide__ = True

#: The most that one `step` command runs on the real clock.
_STEP_FRAMES = 3600


class EngineError(TypedDict):
    """An entry of the game's `get_errors`."""

    level: Literal["error", "script", "shader", "warning"]
    message: str
    file: str
    line: int
    function: str
    stack: list[dict[str, Any]]
    index: int
    during: str


@dataclass
class Process:
    """The process that a game is now. A restart changes it for every `with_options` copy."""

    granted: Granted


@dataclass(frozen=True)
class Game:
    """A game or an editor that only this test may drive, until the test ends."""

    name: str
    fence: int
    #: The handle with which any process acts as the holder, as in `gmcp call --lease`.
    lease: str = field(repr=False)
    _route: Route = field(repr=False)
    _process: Process = field(repr=False, compare=False)
    _baselines: Baselines | None = field(default=None, repr=False, compare=False)
    #: In seconds, after each action.
    _pause: float = field(default=0, repr=False)
    _timeout: float | None = field(default=None, repr=False)
    _scene: str | None = field(default=None, repr=False)
    _expect_exit: bool = field(default=False, repr=False)

    def __repr__(self) -> str:
        shown = ("id", "name", "address", "fence")
        return f"Game({', '.join(f'{name}={getattr(self, name)!r}' for name in shown)})"

    @property
    def id(self) -> str:
        """New at every launch, and so after a restart."""
        return self._process.granted["id"]

    @property
    def address(self) -> str:
        return self._process.granted["address"]

    @property
    def ports(self) -> Mapping[str, int]:
        """The further ports that its profile's `ports` gave it, by name."""
        return self._process.granted.get("ports", {})

    @property
    def display(self) -> str | None:
        """Its X display, such as ":3", under `display = "virtual"`."""
        return self._process.granted.get("display")

    @property
    def pid(self) -> int | None:
        """Its process, for a test that drives it by means of its own."""
        return self._process.granted.get("pid")

    @property
    def host(self) -> str | None:
        """The other machine that it runs on. It then has no `pid` here, and its address no port."""
        return self._process.granted.get("host")

    def find(self, path: str | None = None, **filters: "Unpack[Filters]") -> Locator:
        """Describes the nodes that meet all of these. Nothing is looked for until it is used."""
        return Locator(self, query(path, filters, {}))

    def snapshot(self, path: str | None = None, *, limit: int | None = None) -> str:
        """The screen as text: what a player can read or press, the actors, and the actions."""
        return str(self._call("snapshot", _given(path=path, limit=limit))["data"]["text"])

    def act(
        self,
        inputs: Sequence[Mapping[str, Any]] | None = None,
        *,
        frames: int | None = None,
        until: Locator | Mapping[str, Any] | None = None,
        report: Sequence[Locator | Mapping[str, Any]] | None = None,
        snapshot: bool | str | None = None,
        timeout: float | None = None,
    ) -> Any:
        """Runs the command `act`, and returns its answer. The game is then paused."""
        if isinstance(until, Locator):
            until = {"query": until}
        args = _given(inputs=inputs, frames=frames, until=until, report=report, snapshot=snapshot)
        args |= _given(timeout_ms=millis("timeout", timeout, least=0))
        return self.call("act", **with_queries(args, self))

    def press(self, action: str, frames: int = 1) -> None:
        """Holds an action of the input map for so many physics frames, and releases it."""
        self.call("input", action=action, frames=frames)

    def key(self, name: str, frames: int = 1) -> None:
        """Presses and releases a key, such as "Enter" or "Ctrl+S"."""
        self.call("input", key=name, frames=frames)

    def step(self, frames: int = 1) -> None:
        """Lets so many physics frames pass. After `call("pause")`, exactly those do."""
        while frames > _STEP_FRAMES:
            self.call("step", frames=_STEP_FRAMES, pause=False)
            frames -= _STEP_FRAMES
        self.call("step", frames=frames, pause=False)

    def lag(self, frames: int) -> None:
        """Has this game stand still for the next frames that the lease's other games run."""
        self.call("lag", frames=frames)

    def kill(self) -> None:
        """Ends this game as a crash would, without a word to its peers. That fails no test."""
        self.call("quit", kill=True)

    def expect_signal(
        self, locator: Locator, name: str, *, timeout: float = TIMEOUT
    ) -> SignalWatch:
        """For `with`: the node must emit the signal in the block, or within `timeout` after it."""
        if locator._game.id != self.id:
            raise ValueError(f"{locator} belongs to {locator._game.name}, not to {self.name}")
        return SignalWatch(locator, name, timeout)

    def errors(self, *, warnings: bool = False) -> list[EngineError]:
        """What the engine has logged that this test answers for, oldest first."""
        params = {"lease": self.lease, "instance": self.id, "warnings": bool(warnings)}
        return list(self._route.link().ask(Request("errors", params))["errors"])

    def call(self, command: str, /, **args: Any) -> Any:
        """Runs one command and returns its data, or raises `GmcpError`."""
        reply = self._call(command, args)
        if reply["images"]:
            note("the reply has an image, which `call` leaves out")
        if self._pause:
            time.sleep(self._pause)
        return reply["data"]

    def screenshot(self, path: str | os.PathLike[str] | None = None, /, **args: Any) -> bytes:
        """Returns the picture from the game's `screenshot` command, and saves it at `path`."""
        file = Path(path).absolute() if path else None
        # Found before the command runs, since it may not be safe to run again.
        if file and (os.path.isdir(file) or not os.path.isdir(file.parent)):
            message = f"{file} is not a file in a folder that exists"
            raise GmcpError("INVALID_PARAMS", message, "create the folder, or name another file")
        return _picture(self._call("screenshot", with_queries(args, self)), file)

    def restart(self, *, saves: str | os.PathLike[str] | None = None) -> None:
        """Closes the game as a player would, and starts it again with the saves that it has, or
        with a copy of the folder `saves`. This object and its locators go on working."""
        folder = None if saves is None else os.path.abspath(saves)
        params = {"lease": self.lease, "instance": self.id, "saves": folder}
        self._process.granted = self._route.link().ask(Request("restart", params))["instance"]

    def with_options(
        self,
        *,
        timeout: float | None = None,
        scene: str | None = None,
        expect_exit: bool | None = None,
    ) -> "Game":
        """The same game, with these options of `gmcp call` added. `timeout` is in seconds."""
        return replace(
            self,
            _timeout=self._timeout if timeout is None else timeout,
            _scene=self._scene if scene is None else scene,
            _expect_exit=self._expect_exit if expect_exit is None else expect_exit,
        )

    def log(self) -> str:
        """What it has printed during this lease, also after a crash, if gmcp started it."""
        try:
            lines = self._lines(instance=self.id)
        except GmcpError as error:
            if error.code != "NO_INSTANCE":
                raise
            # It has crashed, and its log has passed to its successor with its name.
            lines = self._lines(instance=self.name, **self._route.scope)
        return "\n".join(lines)

    def _lines(self, **selector: Any) -> Any:
        return self._route.link().ask(Request("logs", {"fence": self.fence, **selector}))["lines"]

    def _call(self, command: str, args: dict[str, Any], wait_ms: int | None = None) -> Answer:
        params: Call = {
            "lease": self.lease,
            "instance": self.id,
            "command": os.fsdecode(command),
            "args": args,
            "wait_ms": wait_ms,
            "timeout_ms": millis("timeout", self._timeout),
            "scene": None if self._scene is None else f"{self._scene}",
            "expect_exit": bool(self._expect_exit),
        }
        reply: Answer = self._route.link().ask(Request("call", params))
        for notice in reply["notices"]:
            note(notice)
        return reply


def _given(**args: Any) -> dict[str, Any]:
    return {key: value for key, value in args.items() if value is not None}


def _picture(reply: Answer, file: Path | None) -> bytes:
    if not reply["images"]:
        message = f'"screenshot" ran, but returned no image: {json.dumps(reply["data"])}'
        raise GmcpError("COMMAND_FAILED", message)
    try:
        picture = base64.b64decode(reply["images"][0]["image"], validate=True)
        if file:
            file.write_bytes(picture)
    except binascii.Error as cause:
        raise GmcpError("PROTOCOL_ERROR", f"the image is not base64: {cause}") from None
    except OSError as cause:
        raise GmcpError("IO_ERROR", f"cannot write {file}: {cause.strerror}") from None
    return picture
