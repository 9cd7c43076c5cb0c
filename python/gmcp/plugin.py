"""The pytest plugin. It starts nothing unless one of its options or fixtures is used."""

import os
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pytest

from gmcp import _lease, _pool, _report
from gmcp._baselines import Baselines
from gmcp._cli import Cli, GmcpError
from gmcp._game import Game
from gmcp._protocol import Acquire
from gmcp._route import Route
from gmcp._verdict import POLICIES, Verdict

_HOW_MANY = {"count", "needs"}


@dataclass
class _Session:
    route: Route
    #: The name of the games of a test whose marker names none.
    instance: str | None
    pool: _pool.Pool | None = None
    started: list[str] = field(default_factory=list)


@dataclass
class _Test:
    games: list[Game]
    folder: Path
    verdict: Verdict
    failed: bool = False


_SESSION = pytest.StashKey[_Session]()
_TEST = pytest.StashKey[_Test]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("gmcp", "games from gmcp")
    group.addoption(
        "--gmcp-pool",
        type=_pool.count,
        metavar="N",
        help="start N games for this session, and stop them after it "
        "(default: use the games that are running)",
    )
    group.addoption(
        "--gmcp-profile",
        type=_pool.profile,
        action="append",
        metavar="NAME[=N]",
        help='the profile in gmcp.toml to start them from; may be repeated (default: "default")',
    )
    group.addoption(
        "--gmcp-project",
        type=Path,
        metavar="PATH",
        help="the game's folder (default: the project around pytest's rootdir)",
    )
    group.addoption(
        "--gmcp-clock",
        choices=("stepped", "real"),
        help="under the stepped clock, frames pass only while a call needs them, at full speed "
        "(default: the profile's, else real)",
    )
    group.addoption(
        "--gmcp-seed",
        type=_pool.seed,
        metavar="N",
        help="the seed of the game's random numbers in each test",
    )
    group.addoption(
        "--gmcp-display",
        choices=("virtual",),
        help="Linux: give each game an X server of its own, so that it can take screenshots",
    )
    group.addoption(
        "--gmcp-any-build",
        action="store_true",
        help="take a game whatever it was started from (default: only this checkout's build)",
    )
    group.addoption(
        "--gmcp-update-screenshots",
        action="store_true",
        help="write the baselines of to_match_screenshot that are missing or do not match",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "gmcp(count, labels, needs, instance, kind, resources, wait, ttl, errors, saves): "
        "what `game` and `games` lease, and what an engine error does to the test",
    )
    if (flags := _launch_flags(config)) and not _starts_games(config):
        remedy = (
            "on another machine it starts none, so" if _elsewhere() else "add --gmcp-pool N, or"
        )
        raise pytest.UsageError(
            f"--gmcp-{flags[0].removeprefix('--')} applies to the games that pytest starts: "
            f"{remedy} start your own with `gmcp run {flags[0]}`"
        )
    project = config.getoption("gmcp_project")
    scope = {"project": str(config.invocation_params.dir / project) if project else None}
    scope = getattr(config, "workerinput", {}).get("gmcp_scope", scope)
    route = Route(Cli(config.rootpath, dict(os.environ)), scope)
    config.stash[_SESSION] = _Session(route, _far_pool(config))


def _elsewhere() -> str:
    """The remote or the farm that has the games."""
    return os.environ.get("GMCP_REMOTE", "").strip() or os.environ.get("GMCP_FARM", "").strip()


def _names_pool(config: pytest.Config) -> bool:
    return any(map(config.getoption, ("gmcp_pool", "gmcp_profile")))


def _starts_games(config: pytest.Config) -> bool:
    return _names_pool(config) and not _elsewhere()


def _far_pool(config: pytest.Config) -> str | None:
    """On other machines, the games of the profile that pytest would have started here."""
    if not _elsewhere() or not _names_pool(config):
        return None
    names = {name for name, _ in config.getoption("gmcp_profile") or [("default", None)]}
    # Tests choose among several by their labels.
    return names.pop() if len(names) == 1 else None


def _launch_flags(config: pytest.Config) -> list[str]:
    values = {name: config.getoption(f"gmcp_{name}") for name in ("clock", "seed", "display")}
    return [f"--{name}={value}" for name, value in values.items() if value is not None]


# This comes before the cleanup that stops the pool.
def pytest_unconfigure(config: pytest.Config) -> None:
    if own := config.stash.get(_SESSION, None):
        own.route.close()


# First, because xdist starts its workers in this hook.
@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session: pytest.Session) -> None:
    config = session.config
    copies, profiles = config.getoption("gmcp_pool"), config.getoption("gmcp_profile")
    only_lists = ("collectonly", "showfixtures", "show_fixtures_per_test", "setupplan")
    runs_tests = not any(config.getoption(name, False) for name in only_lists)
    if not _starts_games(config) or not runs_tests or hasattr(config, "workerinput"):
        return
    own = config.stash[_SESSION]
    pool = own.pool = _pool.Pool(own.route.cli, own.route.scope["project"])
    own.route = Route(own.route.cli, pool.scope)
    # So that a gmcp which a test runs finds them too.
    environment = pytest.MonkeyPatch()
    environment.setenv("GMCP_OWNER_OF", pool.label)
    config.add_cleanup(environment.undo)
    try:
        for number, (name, own_copies) in enumerate(profiles or [("default", None)]):
            own.started += pool.start(name, own_copies or copies, _launch_flags(config))
            if number == 0:
                config.add_cleanup(pool.stop)
    except GmcpError as error:
        raise pytest.UsageError(f"cannot start the games: {error}") from None


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    node.workerinput["gmcp_scope"] = node.config.stash[_SESSION].route.scope


def pytest_report_header(config: pytest.Config) -> list[str]:
    own = config.stash[_SESSION]
    if where := _elsewhere():
        named = f" named {own.instance}" if own.instance else ""
        return [f"gmcp: using the games{named} on {where}"]
    return [f"gmcp: started {', '.join(own.started)}"] if own.started else []


def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    tests_by_fault: dict[str, list[str]] = {}
    for reports in terminalreporter.stats.values():
        for report in reports:
            for fault in getattr(report, "gmcp_warnings", ()):
                tests_by_fault.setdefault(fault, []).append(report.nodeid)
            for file in getattr(report, "gmcp_baselines", ()):
                terminalreporter.write_line(f"gmcp: wrote the baseline {file}", yellow=True)
    if tests_by_fault:
        _report.sum_up(terminalreporter, tests_by_fault)
    pool = config.stash[_SESSION].pool
    for warning in pool.warnings() if pool else []:
        terminalreporter.write_line(f"gmcp: warning: {warning}", yellow=True)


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
def _gmcp_games(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[list[Game]]:
    own, item = request.config.stash[_SESSION], request.node
    folder = tmp_path_factory.getbasetemp() / "gmcp" / _report.folder_name(item.nodeid)
    test = item.stash[_TEST] = _Test([], folder, Verdict([], None))
    holder = f"{item.name} (pid {os.getpid()})"
    updates = request.config.getoption("gmcp_update_screenshots")
    try:
        asked, errors = _asked_by(item)
        asked["instance"] = asked["instance"] or own.instance
        asked["any_build"] = request.config.getoption("gmcp_any_build")
        with _lease.hold(own.route, holder, asked) as test.games:
            for game in test.games:
                game._record.baselines = Baselines(item.path, folder / game.name, updates)
            test.verdict = Verdict(test.games, errors)
            test.verdict.begin()
            yield test.games
            # The teardown of other fixtures may have used the games.
            faults = test.verdict.look(has_failed=test.failed)
    except GmcpError as error:
        # A test that has failed needs no second error for the same loss.
        if not test.failed:
            hint = "\nor have pytest start the games, with --gmcp-pool N"
            unstarted = error.code == "NO_INSTANCE" and not (
                _names_pool(item.config) or _elsewhere()
            )
            raise pytest.fail.Exception(f"{error}{hint * unstarted}", pytrace=False) from None
    else:
        if faults:
            pytest.fail("\n".join(faults), pytrace=False)


def _asked_by(item: pytest.Item) -> tuple[Acquire, str | None]:
    """What to lease, and `errors`. A test's marker adds to its class's and its module's."""
    asked: dict[str, Any] = {}
    resources: list[str] = []
    try:
        for marker in item.iter_markers("gmcp"):
            if marker.args:
                raise TypeError("it takes only keywords, such as count=2")
            # Each says how many, so the nearer marker's stands alone.
            overruled = _HOW_MANY if _HOW_MANY & asked.keys() else set()
            asked = {key: it for key, it in marker.kwargs.items() if key not in overruled} | asked
            # A test that names a resource of its own still needs those of its module.
            resources += _lease.names(marker.kwargs.get("resources", ()))
        asked["resources"] = resources
        if asked.get("saves") is not None:
            asked["saves"] = item.path.parent / asked["saves"]
        errors = asked.pop("errors", None)
        if errors not in (None, *POLICIES):
            raise TypeError(f'errors is "fail", "warn" or "ignore", not {errors!r}')
        return _lease.request(**asked), errors
    except TypeError as cause:
        raise GmcpError("INVALID_PARAMS", f"the gmcp marker: {cause}") from None


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    """The games' faults are raised here, so that they fail the test and not its teardown."""
    yield
    if (test := item.stash.get(_TEST, None)) and (faults := test.verdict.look(has_failed=False)):
        pytest.fail("\n".join(faults), pytrace=False)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    test = item.stash.get(_TEST, None)
    if not test or not test.games:
        return report
    is_over = report.when == "teardown"
    if not is_over and not report.passed:
        faults = test.verdict.look(has_failed=True)
        if faults and report.failed:
            _report.lead_with(report, faults)
        else:
            # It was skipped, or was expected to fail.
            test.verdict.warnings += faults
    if report.failed and not (is_over and test.failed):
        test.failed = True
        for game in test.games:
            _report.add_evidence(report, game, test.folder / game.name, leased=not is_over)
    if is_over:
        # A report's attributes travel with it from an xdist worker.
        kept = [game._record.baselines for game in test.games]
        written = [f"{file}" for each in kept if each for file in each.written]
        warnings = list(dict.fromkeys(test.verdict.warnings))
        vars(report).update(gmcp_warnings=warnings, gmcp_baselines=written)
        del item.stash[_TEST]
    return report
