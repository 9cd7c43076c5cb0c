"""Running the `gmcp` program, which has all the rules."""

import os
import shutil
import signal
import subprocess
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from gmcp._text import printable


class GmcpError(Exception):
    """A failure that gmcp or the game reported. `code` is stable, such as `LEASE_LOST`."""

    # As tracebacks name it.
    __module__ = "gmcp"

    def __init__(self, code: str, message: str, hint: str | None = None) -> None:
        super().__init__(code, message, hint)
        self.code = code
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        hint = f"\nhint: {self.hint}" if self.hint else ""
        return printable(f"{self.code}: {self.message}{hint}")


@contextmanager
def _deaf_to_ctrl_c() -> Iterator[int]:
    """Gives creation flags. A program that is started with them meanwhile outlives Ctrl-C.

    A test's cleanup still needs the link. On Unix it stays in the terminal's job, so that Ctrl-Z
    stops its renewals together with the test.
    """
    if sys.platform == "win32":
        yield subprocess.CREATE_NEW_PROCESS_GROUP
    else:
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            yield 0
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)


@dataclass(frozen=True)
class Cli:
    """gmcp, in a folder and an environment that no test can change."""

    folder: Path
    environment: Mapping[str, str] = field(repr=False)

    def start_link(self, project: str | None) -> "subprocess.Popen[bytes]":
        """Starts `gmcp link`. Its pipes have no buffers, which a forked child would flush."""
        with _deaf_to_ctrl_c() as flags:
            return subprocess.Popen(
                [self._program(), "link", *([f"--project={project}"] if project else [])],
                bufsize=0,
                cwd=self.folder,
                env=self.environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                creationflags=flags,
            )

    def _program(self) -> str:
        # The wheel's own comes first, so that a virtual environment need not be activated.
        folders = [sysconfig.get_path("scripts"), *os.get_exec_path(self.environment)]
        program = shutil.which("gmcp", path=os.pathsep.join(folders))
        if program is None:
            hint = "put the folder that pip installs programs into on PATH"
            raise GmcpError("IO_ERROR", "the gmcp program is not on PATH", hint)
        return program
