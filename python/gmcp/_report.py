"""The evidence of a failed test: in its report, in files, and so in JUnit XML."""

import hashlib
import re
from pathlib import Path
from typing import Any

import pytest

from gmcp import _errors
from gmcp._cli import GmcpError
from gmcp._game import Game

#: So many lines are shown, and all are saved.
_CALLS = 30
_ERRORS = 60
_LOG_LINES = 200
_WARNINGS = 30


def folder_name(nodeid: str) -> str:
    """The test's name as any file system takes it, and no other test's."""
    plain = nodeid.replace("::", "-").replace("/", "-")
    safe = re.sub(r"[^\w.-]+", "-", plain, flags=re.ASCII).strip("-.")[-100:]
    digest = hashlib.sha256(nodeid.encode(errors="replace")).hexdigest()[:6]
    return safe if safe == plain else f"{safe}-{digest}"


def add_evidence(report: pytest.TestReport, game: Game, folder: Path, *, leased: bool) -> None:
    record = game._record
    calls = [f"{call}" for call in record.calls.copy()]
    errors = "\n".join(_errors.with_stacks(record.logged)).splitlines()
    log = _log(game)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, lines in (("calls.txt", calls), ("errors.txt", errors), ("game.log", log)):
            if lines:
                (folder / name).write_text("\n".join([*lines, ""]), "utf-8", "backslashreplace")
        notes = [f"files: {folder}"]
    except OSError as cause:
        notes = [f"no files: {cause}"]
    if len(log) > _LOG_LINES:
        notes.append(f"all {len(log)} lines: {folder / 'game.log'}")
    if leased:
        notes.append(_screenshot(game, folder / "screenshot.png"))
    title = f"gmcp: {game.name} ({game.id})" + (f" on {game.host}" if game.host else "")
    if calls:
        earlier = record.total_calls - _CALLS
        heading = [f"({earlier} earlier calls)"] if earlier > 0 else []
        _add_section(report, f"{title} calls", [*heading, *calls[-_CALLS:]])
    if errors:
        more = [f"all of them: {folder / 'errors.txt'}"] if len(errors) > _ERRORS else []
        _add_section(report, f"{title} engine errors", [*errors[:_ERRORS], *more])
    _add_section(report, f"{title} log", [*log[-_LOG_LINES:], *notes])


def lead_with(report: pytest.TestReport, faults: list[str]) -> None:
    """Puts them first in the summary of a test that failed otherwise, as its likely cause."""
    _add_section(report, "gmcp: this also fails the test", faults)
    if crash := getattr(report.longrepr, "reprcrash", None):
        crash.message = "\n".join([*faults, crash.message])


def sum_up(terminal: Any, tests_by_fault: dict[str, list[str]]) -> None:
    tests = {test for tests in tests_by_fault.values() for test in tests}
    title = f"gmcp: faults in the games of {len(tests)} test{'s' * (len(tests) > 1)}"
    terminal.write_sep("=", title, red=True, bold=True)
    for fault, (first, *others) in list(tests_by_fault.items())[:_WARNINGS]:
        terminal.write_line(fault, red=True)
        terminal.write_line(f"    in {first}" + (f" and {len(others)} more" if others else ""))
    if len(tests_by_fault) > _WARNINGS:
        terminal.write_line(f"and {len(tests_by_fault) - _WARNINGS} more faults", red=True)
    terminal.write_line('With errors="fail" in the profile or the marker, these fail the test.')


def _add_section(report: pytest.TestReport, title: str, lines: list[str]) -> None:
    # JUnit XML has the sections of a traceback, but not those of a report.
    if add := getattr(report.longrepr, "addsection", None):
        add(title, "\n".join(lines))
    else:
        report.sections.append((title, "\n".join(lines)))


def _log(game: Game) -> list[str]:
    try:
        return game.log().split("\n")
    except GmcpError as error:
        return [f"no log: {error.message}"]


def _screenshot(game: Game, file: Path) -> str:
    try:
        game._last_picture(file)
    except GmcpError as error:
        return f"no screenshot: {error.message}"
    return f"screenshot: {file}"
