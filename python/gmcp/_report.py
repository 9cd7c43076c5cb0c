"""Puts gmcp's verdict into pytest's reports, and so into JUnit XML."""

import hashlib
import io
import re
import sys
from typing import Any

import pytest

_WARNINGS = 30


def folder_name(nodeid: str) -> str:
    """The test's name as any file system takes it, and no other test's."""
    plain = nodeid.replace("::", "-").replace("/", "-")
    safe = re.sub(r"[^\w.-]+", "-", plain, flags=re.ASCII).strip("-.")[-100:]
    digest = hashlib.sha256(nodeid.encode(errors="replace")).hexdigest()[:6]
    return safe if safe == plain else f"{safe}-{digest}"


def fail(report: pytest.TestReport, faults: list[str], *, is_raised: bool) -> None:
    """Makes it a failure, although the test was skipped or was expected to fail."""
    report.outcome = "failed"
    vars(report).pop("wasxfail", None)
    if not hasattr(report.longrepr, "addsection"):
        own = [report.longrepr] if isinstance(report.longrepr, str) else []
        report.longrepr = "\n".join([*faults, *own])
    elif not is_raised:
        add_section(report, "gmcp: this also fails the test", "\n".join(faults))
        # They come first in the summary, as the likely cause.
        if crash := getattr(report.longrepr, "reprcrash", None):
            crash.message = "\n".join([*faults, crash.message])


def add_section(report: pytest.TestReport, title: str, text: str) -> None:
    # JUnit XML has the sections of a traceback, but not those of a report.
    if add := getattr(report.longrepr, "addsection", None):
        add(title, text)
    else:
        report.longrepr = f"{report.longrepr}\n{f' {title} ':-^80}\n{text}"


def escape_by_letter() -> None:
    """A pipe on Windows has a code page. For one letter that it lacks, pytest would escape a whole
    section, with its line ends and the backslashes of its paths.
    """
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding != "utf-8":
        sys.stdout.reconfigure(errors="backslashreplace")


def sum_up(terminal: Any, tests_by_fault: dict[str, list[str]]) -> None:
    tests = {test for tests in tests_by_fault.values() for test in tests}
    title = f"gmcp: faults in the games of {len(tests)} test{'s' * (len(tests) > 1)}"
    terminal.write_sep("=", title, red=True, bold=True)
    for fault, (first, *others) in list(tests_by_fault.items())[:_WARNINGS]:
        terminal.write_line(fault, red=True)
        terminal.write_line(f"    in {first}" + (f" and {len(others)} more" if others else ""))
    if len(tests_by_fault) > _WARNINGS:
        terminal.write_line(f"and {len(tests_by_fault) - _WARNINGS} more faults", red=True)
    terminal.write_line("These are warnings, and have failed no test.")
