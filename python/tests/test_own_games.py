"""The games that pytest starts without being told how many, and the options for watching them."""

import re
from pathlib import Path

import pytest

TESTS = """
    @pytest.mark.parametrize("n", range(4))
    def test_one(game, n):
        assert game.call("state")["writes"] == 0
        game.call("move", dx=1)

    @pytest.mark.gmcp(count=3)
    def test_three(games):
        assert len({it.id for it in games}) == 3

    @pytest.mark.gmcp(needs=[{"role": "server"}, {"role": "client"}])
    def test_roles(games):
        assert [it.name[:6] for it in games] == ["server", "client"]
"""
ROLES = """
[profiles.default]
command = ["gmcp", "sample"]
reset = "reset"
""" + "".join(
    f'[profiles.{it}]\ncommand = ["gmcp", "sample"]\nreset = "reset"\nlabels.role = "{it}"\n'
    for it in ("server", "client")
)


@pytest.mark.parametrize("workers", ["-n0", "-n2"])
def test_plain_pytest_starts_what_its_workers_and_markers_need(suite, machine, pytester, workers):
    pytester.makefile(".toml", gmcp=ROLES)
    suite(TESTS)(workers).assert_outcomes(passed=6)
    assert machine.processes() == []


def test_a_launch_option_gets_a_pool_although_a_game_runs(suite, machine):
    [running] = machine.gmcp("run", "--detach")
    run = suite(f"def test_it(game): assert game.id != {running['id']!r}")
    run("--gmcp-keep").assert_outcomes(passed=1)
    assert [row["id"] for row in machine.gmcp("ls")] == [running["id"]]


@pytest.mark.parametrize("workers", ["-n0", "-n1"])
@pytest.mark.parametrize(
    ("folder", "tests", "words"),
    [("game", "game", []), (".", "game", ["game"]), (".", "game", []), ("game", ".", [".."])],
)
def test_the_game_is_found_below_the_rootdir(
    suite, pytester, monkeypatch, workers, folder, tests, words
):
    run = suite("def test_it(game): game.call('state')")
    Path("gmcp.toml").rename(pytester.mkdir("game") / "gmcp.toml")
    Path("test_suite.py").rename(Path(tests, "test_suite.py"))
    pytester.makepyprojecttoml("[tool.pytest.ini_options]")
    monkeypatch.chdir(folder)
    run(workers, *words).assert_outcomes(passed=1)


@pytest.mark.parametrize("workers", ["-n0", "-n1"])
def test_without_the_program_only_the_tests_of_games_fail(suite, pytester, workers):
    pytester.makeconftest("import shutil; shutil.which = lambda *_, **__: None")
    result = suite("def test_plain(): pass\ndef test_game(game): pass")(workers)
    result.assert_outcomes(passed=1, errors=1)
    result.stdout.fnmatch_lines(["*the gmcp program is not on PATH"])


@pytest.mark.parametrize(
    "method", [pytest.param("signal", marks=pytest.mark.unix("SIGALRM")), "thread"]
)
def test_the_queue_does_not_count_against_a_timeout(suite, machine, method):
    machine.gmcp("run", "--detach")
    run = suite("""
        @pytest.fixture
        def rival():
            subprocess.run(["gmcp", "lease", "acquire", "--ttl=6s"], check=True)

        def test_queued(rival, game):
            pathlib.Path("granted").touch()
            time.sleep(3600)
    """)
    result = run("--timeout=4", f"--timeout-method={method}")
    assert result.ret == 1 and Path("granted").exists()
    result.stdout.fnmatch_lines(["*Timeout*"])


def test_slowmo_pauses_after_each_call(suite):
    run = suite("""
        def test_it(game, monkeypatch):
            pauses = []
            monkeypatch.setattr(time, "sleep", pauses.append)
            game.call("move", dx=1)
            game.log()
            assert pauses == [0.25]
    """)
    run("--gmcp-slowmo=250").assert_outcomes(passed=1)


@pytest.mark.parametrize("options", [["-n1"], ["--gmcp-pool=1"]])
def test_a_failed_tests_game_is_kept_until_it_is_let_go(suite, machine, options):
    run = suite("""
        @pytest.mark.parametrize("score", [1, 2, 3])
        def test_it(game, score):
            assert game.call("set_score", score=score)["score"] != 2

        @pytest.mark.gmcp(resources=["port"])
        def test_with_a_resource(game):
            assert False
    """)
    result = run("--gmcp-keep", *options)
    result.assert_outcomes(passed=2, failed=2)
    result.stdout.fnmatch_lines(["*gmcp: kept*", "*gmcp: not kept*"])
    look = re.search(r"look at \S+: gmcp (.*) scene_tree", result.stdout.str())[1]
    assert machine.gmcp(*look.split(), "state")["score"] == 2
    machine.gmcp(*re.search(r"let them go: gmcp (.*)", result.stdout.str())[1].split())
    machine.wait_until(lambda: not machine.processes())
