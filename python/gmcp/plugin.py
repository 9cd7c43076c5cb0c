"""The pytest plugin. It launches no game unless one of its options or fixtures is used."""

import os
import uuid
from collections.abc import Callable, Generator, Iterator
from typing import Any

import pytest

from gmcp import _options, _report, _timeouts
from gmcp._baselines import Baselines
from gmcp._cli import GmcpError
from gmcp._game import Game
from gmcp._lease import Lease
from gmcp._session import Session
from gmcp._start import Names, start_of
from gmcp._test import Test
from gmcp._text import printable

#: In each process, so that a suite which fails throughout does not fill the machine with games.
_MOST_KEPT = 5
_KEPT_FOR_MS = 3_600_000

_SESSION = pytest.StashKey[Session]()
_START_NAMES = pytest.StashKey[Names]()
#: The test that is running, from its grant to its last report.
_TEST = pytest.StashKey[Test]()


def pytest_addoption(parser: pytest.Parser) -> None:
    _options.add_to(parser)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", _options.MARKER)
    config.pluginmanager.register(_timeouts)
    session = config.stash[_SESSION] = Session(config)
    config.add_cleanup(session.close)


# First, because xdist starts its workers in this hook.
@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session: pytest.Session) -> None:
    only_lists = ("collectonly", "showfixtures", "show_fixtures_per_test", "setupplan")
    runs_tests = not any(session.config.getoption(name, False) for name in only_lists)
    run = getattr(session.config, "workerinput", {}).get("testrunuid") or uuid.uuid4().hex
    session.config.stash[_START_NAMES] = Names(run, session)
    session.config.stash[_SESSION].start(runs_tests=runs_tests)


def pytest_sessionfinish(session: pytest.Session) -> None:
    if (output := getattr(session.config, "workeroutput", None)) is not None:
        own = session.config.stash[_SESSION]
        output.update(gmcp_warnings=own.warnings(), gmcp_kept=own.kept)


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    node.workerinput["gmcp"] = node.config.stash[_SESSION].for_worker()


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node: Any) -> None:
    own, output = node.config.stash[_SESSION], getattr(node, "workeroutput", {})
    own.workers_warnings += output.get("gmcp_warnings", [])
    own.kept += output.get("gmcp_kept", 0)


def pytest_report_header(config: pytest.Config) -> list[str]:
    own = config.stash[_SESSION]
    if own.elsewhere:
        named = f" named {own.instance}" if own.instance else ""
        return [f"gmcp: using the games{named} on {own.elsewhere}"]
    names = [name for pool in own.pools for name in pool.names]
    return [printable(f"gmcp: started {', '.join(names)}")] if names else []


def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    if (test := config.stash.get(_TEST, None)) and (test.failures or test.sections):
        terminalreporter.write_sep("=", f"gmcp: {test.nodeid} was interrupted", yellow=True)
        for fault in test.failures + test.warnings:
            terminalreporter.write_line(fault, red=True)
        for title, text in test.sections:
            terminalreporter.write_sep("-", title)
            terminalreporter.write_line(text)
    tests_by_fault: dict[str, list[str]] = {}
    for reports in terminalreporter.stats.values():
        for report in reports:
            for fault in getattr(report, "gmcp_warnings", ()):
                tests_by_fault.setdefault(fault, []).append(report.nodeid)
            for file in getattr(report, "gmcp_baselines", ()):
                terminalreporter.write_line(f"gmcp: wrote the baseline {file}", yellow=True)
    if tests_by_fault:
        _report.sum_up(terminalreporter, tests_by_fault)
    for warning in config.stash[_SESSION].warnings():
        terminalreporter.write_line(printable(f"gmcp: warning: {warning}"), yellow=True)


@pytest.fixture
def game(_gmcp_games: list[Game]) -> Game:
    """A game that only this test drives; the first, if the `gmcp` marker asks for several."""
    return _gmcp_games[0]


@pytest.fixture
def games(_gmcp_games: list[Game]) -> list[Game]:
    """All the games that the `gmcp` marker asks for, in the order asked."""
    return list(_gmcp_games)


# Apart from `games`, so that a project can have a fixture of that name and still use `game`.
@pytest.fixture
def _gmcp_games(request: pytest.FixtureRequest, _gmcp_lease: Lease) -> list[Game]:
    if start := start_of(request.node):
        _gmcp_lease.begin_with(start)
    return _gmcp_lease.games


@pytest.fixture
def _gmcp_lease(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Lease]:
    config, item, base = request.config, request.node, tmp_path_factory.getbasetemp()
    folder = base / "gmcp" / _report.folder_name(item.nodeid)
    # The workers' folders are in one of the whole run.
    claims = (base.parent if hasattr(config, "workerinput") else base) / "gmcp-baselines"
    updates = config.getoption("gmcp_update_screenshots")
    baselines = Baselines(item.path, item.nodeid, folder, claims if updates else None)
    try:
        with _timeouts.paused(item):
            lease = _acquire(item, baselines)
    except GmcpError as error:
        raise pytest.fail.Exception(f"{error}", pytrace=False) from None
    test = config.stash[_TEST] = Test(item.nodeid, lease, folder, baselines)
    # This raises nothing from here on: after Ctrl-C, that would cost the whole run its report.
    try:
        with pytest.MonkeyPatch.context() as patch:
            failed_teardowns = _watch_teardowns(item, patch)
            yield lease
        if not test.failed:
            # A test that is interrupted gets no report from pytest, so the summary shows gmcp's.
            is_interrupted = (
                getattr(request.session, "exitstatus", 0) == pytest.ExitCode.INTERRUPTED
            )
            test.judge(failed=bool(failed_teardowns) or is_interrupted)
            if failed_teardowns or test.failures:
                _keep(test, config)
    finally:
        test.end()


def _acquire(item: pytest.Item, baselines: Baselines) -> Lease:
    config, own = item.config, item.config.stash[_SESSION]
    asked = _options.asked_by(item)
    asked["instance"] = asked["instance"] or own.instance
    asked["start"] = config.stash[_START_NAMES].of(start_of(item))
    asked["any_build"] = config.getoption("gmcp_any_build")
    # A holder that has kept a lease may not wait for another.
    number = f", #{own.kept + 1}" if own.kept else ""
    asked["holder"] = f"{item.name} (pid {os.getpid()}{number})"
    # Later tests would wait for the resources of a kept lease.
    if config.getoption("gmcp_keep") and own.kept < _MOST_KEPT and not asked["resources"]:
        asked.update({"detached": True, "keep": False, "ttl_ms": _KEPT_FOR_MS})
    pause = config.getoption("gmcp_slowmo") / 1000
    return Lease(own.route_for(item, asked.get("seed")), asked, baselines, pause)


def _watch_teardowns(item: pytest.Item, patch: pytest.MonkeyPatch) -> list[BaseException]:
    """Collects what later fixtures raise as they end.

    pytest tells of that only once all have ended, when the lease and its evidence are gone.
    """
    raised: list[BaseException] = []
    add = item.addfinalizer

    def add_watched(finalizer: Callable[[], object]) -> None:
        def watched() -> None:
            __tracebackhide__ = True
            try:
                finalizer()
            except (Exception, pytest.fail.Exception) as error:
                raised.append(error)
                raise

        add(watched)

    patch.setattr(item, "addfinalizer", add_watched)
    return raised


def _keep(test: Test, config: pytest.Config) -> None:
    if not config.getoption("gmcp_keep") or test.is_kept or test.is_over or test.error:
        return
    if test.lease.is_detached:
        test.is_kept = True
        config.stash[_SESSION].kept += 1
        test.sections.append(("gmcp: kept", test.how_to_attach()))
    else:
        why = f"Only the first {_MOST_KEPT} failed tests that hold no resources keep their games."
        test.sections.append(("gmcp: not kept", why))


def _raise_failures(test: Test) -> None:
    __tracebackhide__ = True
    if test.failures:
        test.raised = pytest.fail.Exception("\n".join(test.failures), pytrace=False)
        raise test.raised


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    """The games' faults are raised here, so that they fail the test and not its teardown."""
    if test := item.config.stash.get(_TEST, None):
        test.is_in_body = True
    try:
        yield
    finally:
        # The body itself may have asked for the fixture.
        if test := item.config.stash.get(_TEST, None):
            test.is_in_body = False
    if test:
        test.judge(failed=False)
        _raise_failures(test)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item: pytest.Item) -> Generator[None, None, None]:
    yield
    if test := item.config.stash.get(_TEST, None):
        _raise_failures(test)
        # A test that has failed needs no second error for the same loss.
        if test.error and not test.failed:
            test.failures.append(f"{test.error}")
            _raise_failures(test)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    test = item.config.stash.get(_TEST, None)
    # A report from within the body is a subtest's, and the verdict can wait unless that failed.
    if not test or (test.is_in_body and not report.failed):
        return report
    is_raised = call.excinfo is not None and call.excinfo.value is test.raised
    if not report.passed and not is_raised:
        test.judge(failed=report.failed)
    if test.failures:
        _report.fail(report, test.failures, is_raised=is_raised)
    if report.failed:
        test.failed = True
        _keep(test, item.config)
        for title, text in test.sections:
            _report.add_section(report, title, text)
        test.failures, test.sections = [], []
    if report.when == "teardown":
        # A report's attributes travel with it from an xdist worker.
        written = [f"{file}" for file in test.baselines.written]
        vars(report).update(gmcp_warnings=test.warnings, gmcp_baselines=written)
        del item.config.stash[_TEST]
    return report


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    if hasattr(report, "gmcp_warnings"):
        _report.escape_by_letter()


def pytest_enter_pdb(config: pytest.Config) -> None:
    if test := config.stash.get(_TEST, None):
        test.stand_still(True)


def pytest_leave_pdb(config: pytest.Config) -> None:
    if test := config.stash.get(_TEST, None):
        test.stand_still(False)
