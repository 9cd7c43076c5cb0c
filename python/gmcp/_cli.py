"""Running the `gmcp` program, which has all the rules."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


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
        return f"{self.code}: {self.message}" + (f"\nhint: {self.hint}" if self.hint else "")


def failure(output: str, status: int, stderr: str = "") -> GmcpError:
    """The error that `gmcp --json` printed before it exited with `status`."""
    if not output:
        return GmcpError("IO_ERROR", f"gmcp ended with status {status}\n{stderr}".strip())
    error = json.loads(output)["error"]
    return GmcpError(error["code"], error["message"], error["hint"])


@dataclass(frozen=True)
class Cli:
    """gmcp, in a folder and an environment that no test can change."""

    folder: Path
    environment: Mapping[str, str] = field(repr=False)

    def start(self, *arguments: str, stderr: int | None = None) -> "subprocess.Popen[str]":
        """Starts `gmcp --json`, with pipes for stdin and stdout."""
        return subprocess.Popen(
            [self._program(), "--json", *arguments],
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            encoding="utf-8",
        )

    def run(self, *arguments: str, stdin: str = "", tell: bool = False) -> list[Any]:
        """Runs it to its end, and returns each line of JSON. With `tell`, notices are passed on."""
        __tracebackhide__ = True
        with self.start(*arguments, stderr=subprocess.PIPE) as process:
            try:
                output, notices = process.communicate(stdin)
            except BaseException:
                # A test's timeout or Ctrl-C must not wait for the game.
                process.kill()
                raise
        if process.returncode != 0:
            raise failure(output, process.returncode, notices)
        if tell:
            sys.stderr.write(notices)
        # Not splitlines(): JSON leaves some of Unicode's line ends unescaped.
        return [json.loads(line) for line in output.split("\n") if line]

    def _program(self) -> str:
        # The wheel's own comes first, so that a virtual environment need not be activated.
        folders = [sysconfig.get_path("scripts"), *os.get_exec_path(self.environment)]
        program = shutil.which("gmcp", path=os.pathsep.join(folders))
        if program is None:
            hint = "put the folder that pip installs programs into on PATH"
            raise GmcpError("IO_ERROR", "the gmcp program is not on PATH", hint)
        return program
