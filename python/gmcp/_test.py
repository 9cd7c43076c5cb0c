"""One attempt at one test: its lease, and what gmcp's verdict has said of it so far."""

import contextlib
from dataclasses import dataclass, field
from pathlib import Path

from gmcp._baselines import Baselines
from gmcp._cli import GmcpError
from gmcp._lease import Lease
from gmcp._text import printable, reword_fault


@dataclass
class Test:
    nodeid: str
    lease: Lease
    folder: Path
    baselines: Baselines
    #: gmcp gives each fault once, so these wait here for a report that can show them.
    failures: list[str] = field(default_factory=list)
    sections: list[tuple[str, str]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    #: Why there is no verdict, or why the lease did not end well.
    error: GmcpError | None = None
    #: The exception in which `failures` were raised.
    raised: BaseException | None = None
    failed: bool = False
    is_in_body: bool = False
    is_still: bool = False
    is_kept: bool = False
    is_over: bool = False

    def judge(self, *, failed: bool) -> None:
        if self.is_over:
            return
        try:
            verdict = self.lease.verdict(self.folder, failed=failed)
        except GmcpError as error:
            self.error = error
            if failed:
                self.sections.append(("gmcp: no report", f"{error}"))
            return
        self.failures += map(reword_fault, verdict["failures"])
        self.warnings += map(reword_fault, verdict["warnings"])
        for report in verdict["reports"]:
            for section in report["sections"]:
                self.sections.append((printable(section["title"]), printable(section["text"])))

    def stand_still(self, on: bool) -> None:
        if self.is_over or on == self.is_still:
            return
        self.is_still = on
        for game in self.lease.games:
            # Only a Godot game has the command, and this one may have hung or ended.
            with contextlib.suppress(GmcpError):
                game.with_options(timeout=5)._call("stand_still", {"on": on}, wait_ms=2000)

    def end(self) -> None:
        self.stand_still(self.is_kept)
        self.is_over = True
        if not self.is_kept:
            try:
                self.lease.release()
            except GmcpError as error:
                self.error = error

    def how_to_attach(self) -> str:
        handle, lines = self.lease.handle, ["The games stand still, and stay for an hour."]
        for game in self.lease.games:
            call = f"gmcp call --lease {handle} -i {game.id}"
            lines += [f"look at {game.name}: {call} scene_tree"]
            lines += [f"let it run: {call} stand_still on=false"]
        return printable("\n".join([*lines, f"let them go: gmcp lease release {handle}"]))
