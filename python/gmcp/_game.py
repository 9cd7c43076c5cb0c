"""One leased game."""

import json
import math
import os
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from gmcp._cli import Cli, GmcpError


def duration(name: str, seconds: float) -> str:
    if not isinstance(seconds, int | float) or not 0 <= seconds < math.inf:
        raise TypeError(f"{name} is a number of seconds, such as 5 or 0.5, not {seconds!r}")
    return f"{round(seconds * 1000)}ms"


@dataclass(frozen=True)
class Game:
    """A game or an editor that only this test may drive, until the test ends."""

    id: str
    name: str
    address: str
    fence: int
    #: The handle with which any process acts as the holder, as in `gmcp call --lease`.
    lease: str = field(repr=False)
    _cli: Cli = field(repr=False)
    #: What tells it from games with the same name.
    _scope: tuple[str, ...] = field(repr=False)
    _timeout: float | None = field(default=None, repr=False)
    _scene: str | None = field(default=None, repr=False)
    _expect_exit: bool = field(default=False, repr=False)

    def call(self, command: str, /, **args: Any) -> Any:
        """Runs one command and returns its data, or raises `GmcpError`."""
        __tracebackhide__ = True
        return self._call(command, args)

    def screenshot(self, path: str | os.PathLike[str] | None = None, /, **args: Any) -> bytes:
        """Returns the picture from the game's `screenshot` command, and saves it at `path`."""
        __tracebackhide__ = True
        with tempfile.TemporaryDirectory() as scratch:
            file = Path(path or Path(scratch, "screenshot.png")).absolute()
            self._call("screenshot", args, f"--image={file}")
            return file.read_bytes()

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
        logs = ("logs", f"--fence={self.fence}")
        try:
            lines = self._cli.run(*logs, f"--instance={self.id}")
        except GmcpError as error:
            if error.code != "NO_INSTANCE":
                raise
            # It has crashed, and its log has passed to its successor with its name.
            lines = self._cli.run(*logs, f"--instance={self.name}", *self._scope)
        return "\n".join(line["line"] for line in lines)

    def _call(self, command: str, args: dict[str, Any], *options: str) -> Any:
        __tracebackhide__ = True
        words = ["call", f"--lease={self.lease}", f"--instance={self.id}", *options]
        if self._timeout is not None:
            words.append(f"--timeout={duration('timeout', self._timeout)}")
        if self._scene is not None:
            words.append(f"--scene={self._scene}")
        if self._expect_exit:
            words.append("--expect-exit")
        return self._cli.run(*words, "--", command, "-", stdin=json.dumps(args), tell=True)[0]

    def _last_picture(self, file: Path) -> None:
        """A screenshot for a report, which a hung game must not hold up for long."""
        self._call("screenshot", {}, f"--image={file}", "--wait=2s", "--timeout=5s")
