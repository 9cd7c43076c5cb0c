"""One leased game."""

import base64
import binascii
import contextlib
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from gmcp._cli import GmcpError
from gmcp._errors import EngineError
from gmcp._link import note
from gmcp._locator import TIMEOUT, Locator, SignalWatch
from gmcp._protocol import Answer, Call
from gmcp._record import Record
from gmcp._request import Request
from gmcp._route import Route
from gmcp._time import millis

__tracebackhide__ = True

#: The most that one `step` command runs on the real clock.
_STEP_FRAMES = 3600


@dataclass(frozen=True)
class Game:
    """A game or an editor that only this test may drive, until the test ends."""

    name: str
    fence: int
    #: The handle with which any process acts as the holder, as in `gmcp call --lease`.
    lease: str = field(repr=False)
    _route: Route = field(repr=False)
    _record: Record = field(repr=False, compare=False)
    _timeout: float | None = field(default=None, repr=False)
    _scene: str | None = field(default=None, repr=False)
    _expect_exit: bool = field(default=False, repr=False)

    def __repr__(self) -> str:
        shown = ("id", "name", "address", "fence")
        return f"Game({', '.join(f'{name}={getattr(self, name)!r}' for name in shown)})"

    @property
    def id(self) -> str:
        """New at every launch, and so after a restart."""
        return self._record.granted["id"]

    @property
    def address(self) -> str:
        return self._record.granted["address"]

    @property
    def ports(self) -> Mapping[str, int]:
        """The further ports that its profile's `ports` gave it, by name."""
        return self._record.granted.get("ports", {})

    @property
    def display(self) -> str | None:
        """Its X display, such as ":3", under `display = "virtual"`."""
        return self._record.granted.get("display")

    @property
    def pid(self) -> int | None:
        """Its process, for a test that drives it by means of its own."""
        return self._record.granted.get("pid")

    @property
    def host(self) -> str | None:
        """The other machine that it runs on. It then has no `pid` here, and its address no port."""
        return self._record.granted.get("host")

    def find(
        self,
        path: str | None = None,
        *,
        name: str | None = None,
        text: str | None = None,
        group: str | None = None,
        type: str | None = None,
    ) -> Locator:
        """Describes the nodes that meet all of these. Nothing is looked for until it is used."""
        asked = {"path": path, "name": name, "text": text, "group": group, "type": type}
        query = {key: value for key, value in asked.items() if value is not None}
        if not query:
            raise TypeError("find takes at least one of path, name, text, group and type")
        return Locator(self, query)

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

    def expect_signal(
        self, locator: Locator, name: str, *, timeout: float = TIMEOUT
    ) -> SignalWatch:
        """For `with`: the node must emit the signal in the block, or within `timeout` after it."""
        if locator._game.id != self.id:
            raise ValueError(f"{locator} belongs to {locator._game.name}, not to {self.name}")
        return SignalWatch(locator, name, timeout)

    def errors(self, *, warnings: bool = False) -> list[EngineError]:
        """What the engine has logged that this test answers for, oldest first."""
        if not self._record.on_errors:
            hint = "it takes a game on Godot 4.5 or later, with the addon of `gmcp init godot`"
            raise GmcpError("COMMAND_FAILED", f"{self.name} cannot report its errors", hint)
        self._read_errors()
        return [it for it in self._record.logged if warnings or it["level"] != "warning"]

    def call(self, command: str, /, **args: Any) -> Any:
        """Runs one command and returns its data, or raises `GmcpError`."""
        reply = self._call(command, args)
        if reply["images"]:
            note("the reply has an image, which `call` leaves out")
        return reply["data"]

    def screenshot(self, path: str | os.PathLike[str] | None = None, /, **args: Any) -> bytes:
        """Returns the picture from the game's `screenshot` command, and saves it at `path`."""
        file = Path(path).absolute() if path else None
        # Found before the command runs, since it may not be safe to run again.
        if file and (os.path.isdir(file) or not os.path.isdir(file.parent)):
            message = f"{file} is not a file in a folder that exists"
            raise GmcpError("INVALID_PARAMS", message, "create the folder, or name another file")
        return _picture(self._call("screenshot", args), file)

    def restart(self, *, saves: str | os.PathLike[str] | None = None) -> None:
        """Closes the game as a player would, and starts it again with the saves that it has, or
        with a copy of the folder `saves`. This object and its locators go on working."""
        record = self._record
        if record.on_errors:
            replace(self, _timeout=None)._read_errors()
        folder = None if saves is None else os.path.abspath(saves)
        params = {"lease": self.lease, "instance": self.id, "saves": folder}
        call = record.add("restart", {})
        reply = self._route.link().ask(Request("restart", params))
        record.granted, record.logged_before = reply["instance"], len(record.logged)
        call.answered(self.id)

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

    def _read_errors(self) -> None:
        reader = replace(self, _expect_exit=False)
        logged: list[EngineError] = []
        args: dict[str, Any] = {"scope": "lease", "limit": 1000}
        while True:
            page = reader._send(reader._request("get_errors", args))["data"]
            logged += page["errors"]
            if not page["has_more"]:
                break
            args["offset"] = page["next_offset"]
        earlier = self._record.logged[: self._record.logged_before]
        for error in logged if earlier else ():
            error["index"] += earlier[-1]["index"] + 1
        self._record.logged = earlier + logged

    def _call(self, command: str, args: dict[str, Any]) -> Answer:
        request = self._request(command, args)
        if self._expect_exit or command == "quit":
            self._prepare_for_exit()
        call = self._record.add(command, args)
        try:
            reply = self._send(request)
        except GmcpError as error:
            call.outcome = f"{error.code}: {error.message}"
            raise
        call.answered(reply["data"])
        return reply

    def _prepare_for_exit(self) -> None:
        """Its errors end with it, so they are read while it lives."""
        # If it has gone already, that was not asked for. The command itself will say so.
        with contextlib.suppress(GmcpError):
            if self._record.on_errors:
                replace(self, _timeout=None)._read_errors()
            self._record.may_exit = True

    def _request(self, command: str, args: dict[str, Any], wait_ms: int | None = None) -> Request:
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
        return Request("call", params)

    def _send(self, request: Request) -> Answer:
        reply: Answer = self._route.link().ask(request)
        for notice in reply["notices"]:
            note(notice)
        return reply

    def _last_picture(self, file: Path) -> None:
        """A screenshot for a report, which a hung game must not hold up for long."""
        request = self.with_options(timeout=5)._request("screenshot", {}, wait_ms=2000)
        _picture(self._send(request), file)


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
